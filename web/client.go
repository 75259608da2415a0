package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/httpx"
)

// A Client is a [Provider], [Logger] and [Node] that forwards each call to a broker.
// It keeps no state, and is safe for concurrent use. Its errors are of type
// *podbridge.Error, and hold neither its credentials nor a pod's env values.
type Client struct {
	conn *conn
}

// New returns a client. It does not contact the broker.
func New(cfg Config) (*Client, error) {
	base, err := parseURL("Config.URL", cfg.URL)
	if err != nil {
		return nil, err
	}
	if err := checkToken(cfg.Token); err != nil {
		return nil, err
	}
	if base.User != nil && cfg.Token != "" {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "web: give a token or a user in the URL, not both")
	}
	if (base.User != nil || cfg.Token != "") && base.Scheme != "https" && !isLoopback(base.Hostname()) {
		return nil, podbridge.Errorf(podbridge.ErrInvalid,
			"web: the token or password would cross the network to %s unencrypted; give the broker an https:// URL, or reach it on loopback", base.Host)
	}
	var client http.Client
	if cfg.HTTPClient != nil {
		client = *cfg.HTTPClient
	}
	client.CheckRedirect = httpx.NoRedirects
	return &Client{&conn{base: base, token: &cfg.Token, http: &client, retry: cfg.Retry}}, nil
}

// String names the client without its credentials.
func (c *Client) String() string { return "web broker at " + c.conn.base.Host }

// CreatePod sends the pod to the broker. After a lost answer it sends it again, so a
// broker that already has a pod with this UID must answer 2xx or 409.
func (c *Client) CreatePod(ctx context.Context, pod *v1.Pod) error {
	err := c.conn.send(ctx, createPod, pod)
	if errors.Is(err, errConflict) {
		if held, getErr := c.GetPod(ctx, pod.Namespace, pod.Name); getErr == nil && pod.UID != "" && held.UID == pod.UID {
			return nil
		}
	}
	return err
}

// UpdatePod sends the changed pod to the broker.
func (c *Client) UpdatePod(ctx context.Context, pod *v1.Pod) error {
	return c.conn.send(ctx, updatePod, pod)
}

// DeletePod asks the broker to end the pod. The error is podbridge.ErrNotFound if it
// is gone already.
func (c *Client) DeletePod(ctx context.Context, pod *v1.Pod) error {
	return c.conn.send(ctx, deletePod, pod)
}

// GetPod returns a pod, or podbridge.ErrNotFound.
func (c *Client) GetPod(ctx context.Context, namespace, name string) (*v1.Pod, error) {
	return get(ctx, c.conn, getPod, podQuery(namespace, name), func(pod *v1.Pod) bool {
		return pod != nil && pod.Name == name && (pod.Namespace == namespace || pod.Namespace == "")
	})
}

// GetPodStatus returns a pod's status, or podbridge.ErrNotFound.
func (c *Client) GetPodStatus(ctx context.Context, namespace, name string) (*v1.PodStatus, error) {
	return get(ctx, c.conn, getPodStatus, podQuery(namespace, name), func(status *v1.PodStatus) bool { return status != nil })
}

// GetPods returns all of the broker's pods or an error, never a part.
func (c *Client) GetPods(ctx context.Context) ([]*v1.Pod, error) {
	pods, _, err := c.list(ctx)
	return pods, err
}

// list also returns the mark from which to follow changes, if the broker has them.
func (c *Client) list(ctx context.Context) (pods []*v1.Pod, mark string, err error) {
	pods, header, err := getWithHeader(ctx, c.conn, getPods, nil, func(pods []*v1.Pod) bool {
		return !slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return pod == nil || pod.Name == "" })
	})
	return pods, header.Get(markHeader), err
}

// Capacity returns what the node can hold in all.
func (c *Client) Capacity(ctx context.Context) (v1.ResourceList, error) {
	return get[v1.ResourceList](ctx, c.conn, capacity, nil, nil)
}

// NodeConditions returns the node's conditions.
func (c *Client) NodeConditions(ctx context.Context) ([]v1.NodeCondition, error) {
	return get[[]v1.NodeCondition](ctx, c.conn, nodeConditions, nil, nil)
}

// NodeAddresses returns the node's addresses.
func (c *Client) NodeAddresses(ctx context.Context) ([]v1.NodeAddress, error) {
	return get[[]v1.NodeAddress](ctx, c.conn, nodeAddresses, nil, nil)
}

// Logs returns a container's log, which the caller closes. Of the options it honours
// Tail and LimitBytes. The protocol can't say the others: they give
// podbridge.ErrUnsupported.
func (c *Client) Logs(ctx context.Context, namespace, pod, container string, opts backend.LogOptions) (io.ReadCloser, error) {
	if opts.Follow || opts.NoHistory || opts.Previous || opts.Timestamps || !opts.Since.IsZero() {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported,
			"web: the broker protocol has no --follow, --previous, --since, --timestamps or --tail=0; only a positive --tail and --limit-bytes work")
	}
	return c.conn.stream(ctx, getContainerLogs, url.Values{
		paramNamespace: {namespace}, paramPod: {pod}, paramContainer: {container}, paramTail: {strconv.Itoa(max(0, opts.Tail))},
	}, opts.LimitBytes)
}

// Exec returns podbridge.ErrUnsupported: the protocol has no such call. It is here
// so that a host can treat a Client as it treats any other provider.
func (c *Client) Exec(context.Context, string, string, string, []string, backend.Streams) (int, error) {
	return 0, podbridge.Errorf(podbridge.ErrUnsupported, "web: the broker protocol has no exec")
}

func podQuery(namespace, name string) url.Values {
	return url.Values{paramNamespace: {namespace}, paramName: {name}}
}
