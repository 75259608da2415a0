package engineclient

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/docker/docker/api"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/engine/podstate"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/internal/scrub"
)

// An engine is the client as one call uses it: with the secrets that the
// engine's messages might quote in that call.
type engine struct {
	*Client
	clean func(string) string
}

func (c *Client) engine() engine {
	return engine{Client: c, clean: func(text string) string { return scrub.Text(text, c.cfg.Secret) }}
}

func (e engine) hiding(clean func(string) string) engine {
	return engine{e.Client, func(text string) string { return e.clean(clean(text)) }}
}

func (e engine) hidingValues(secrets ...string) engine {
	return e.hiding(func(text string) string { return scrub.Text(text, secrets...) })
}

// hidingState hides the secrets that the pod's containers hold.
func (e engine) hidingState(state podstate.State) engine {
	var secrets []string
	for _, c := range state.Containers {
		secrets = append(secrets, layout.Secrets(c.Config)...)
	}
	return e.hidingValues(secrets...)
}

// speaking returns Docker's client for one API version.
func (c *Client) speaking(version string) (*client.Client, error) {
	web := &http.Client{Transport: c.transport}
	api, err := client.NewClientWithOpts(client.WithHost(c.endpoint.host), client.WithScheme(c.endpoint.url.Scheme),
		client.WithHTTPClient(web), client.WithVersion(version))
	web.Transport = c.transport // Docker's client has wrapped it for tracing, which each probe would pay for.
	return api, err
}

// api returns Docker's client for the version that both sides speak. That client's
// own negotiation would make every call wait, past its context, for one that hangs.
func (e engine) api(ctx context.Context) (*client.Client, error) {
	if known := e.negotiated.Load(); known != nil {
		return known, nil
	}
	newest, err := e.speaking(api.DefaultVersion)
	if err != nil {
		return nil, err
	}
	ping, err := newest.Ping(ctx)
	switch {
	case err != nil:
		return nil, misplaced(e.classify("ping", err))
	case ping.APIVersion == "":
		return nil, podbridge.Errorf(podbridge.ErrTransient, "ping: the answer names no API version: is this a Docker Engine?")
	case versions.LessThan(ping.APIVersion, layout.OldestAPI):
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "the engine speaks API %s; %s (Engine 20.10) is the oldest that works", ping.APIVersion, layout.OldestAPI)
	case ping.OSType != "" && ping.OSType != "linux":
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "the engine runs %s containers; only Linux ones work", ping.OSType)
	case versions.LessThan(ping.APIVersion, api.DefaultVersion):
		newest, err = e.speaking(ping.APIVersion)
		if err != nil {
			return nil, err
		}
	}
	e.negotiated.Store(newest)
	return newest, nil
}

// forget drops the negotiated version, after the engine was replaced by one that
// does not speak it. It reports false if the version is a setting.
func (c *Client) forget() bool {
	if c.cfg.pinnedVersion() != "" {
		return false
	}
	c.negotiated.Store(nil)
	return true
}

// A request is one exchange with the engine.
type request[T any] = func(context.Context, *client.Client) (T, error)

// once makes a request a single time.
func once[T any](ctx context.Context, e engine, op string, do request[T]) (T, error) {
	api, err := e.api(ctx)
	if err != nil {
		var zero T
		return zero, err
	}
	value, err := do(ctx, api)
	return value, e.classify(op, err)
}

// call makes a request that is safe to repeat.
func call[T any](ctx context.Context, e engine, op string, do request[T]) (T, error) {
	return retry.Do(ctx, e.cfg.Retry, func(ctx context.Context) (T, error) { return once(ctx, e, op, do) })
}

// noResult adapts a request that returns only an error.
func noResult(do func(context.Context, *client.Client) error) request[struct{}] {
	return func(ctx context.Context, api *client.Client) (struct{}, error) { return struct{}{}, do(ctx, api) }
}

// run is call for a request without a result.
func (e engine) run(ctx context.Context, op string, do func(context.Context, *client.Client) error) error {
	_, err := call(ctx, e, op, noResult(do))
	return err
}

// singleTry is the retry policy's timeout, without its retries.
func (e engine) singleTry() backend.RetryPolicy {
	policy := e.cfg.Retry
	policy.Attempts = 1
	return policy
}

// ping asks once whether the engine is there.
func (e engine) ping(ctx context.Context) error {
	_, err := once(ctx, e, "ping", func(ctx context.Context, api *client.Client) (types.Ping, error) { return api.Ping(ctx) })
	return misplaced(err)
}

// misplaced is for paths that every engine has. A 404 there is a wrong address,
// and must not be read as a pod that is gone.
func misplaced(err error) error {
	if podbridge.KindOf(err) == podbridge.ErrNotFound {
		return podbridge.Errorf(podbridge.ErrInvalid, "%s: check the engine's address", strings.TrimSpace(err.Error()))
	}
	return err
}

var errMalformed = errors.New("the answer is not what was expected")

func labelled(key, value string) filters.Args {
	return filters.NewArgs(filters.Arg("label", key+"="+value))
}

// ofPod selects a pod's containers or volumes.
func ofPod(id podbridge.Identity) filters.Args { return labelled(layout.Workload, layout.Key(id)) }

// ofNode selects the containers or volumes of all of the node's pods.
func (c *Client) ofNode() filters.Args {
	return labelled(podbridge.OwnerLabel(c.cfg.Cluster, c.cfg.Node))
}

func (e engine) containers(ctx context.Context, filter filters.Args) ([]container.Summary, error) {
	list, err := call(ctx, e, "list containers", func(ctx context.Context, api *client.Client) ([]container.Summary, error) {
		list, err := api.ContainerList(ctx, container.ListOptions{All: true, Filters: filter})
		if err == nil && list == nil {
			err = errMalformed
		}
		return list, err
	})
	return list, misplaced(err)
}

// volumes lists named volumes. Hyper.sh gets only anonymous ones, which go with their container.
func (e engine) volumes(ctx context.Context, filter filters.Args) ([]*volume.Volume, error) {
	if e.cfg.hyperSh() {
		return nil, nil
	}
	list, err := call(ctx, e, "list volumes", func(ctx context.Context, api *client.Client) (volume.ListResponse, error) {
		return api.VolumeList(ctx, volume.ListOptions{Filters: filter})
	})
	return list.Volumes, misplaced(err)
}

func (e engine) inspect(ctx context.Context, id string) (container.InspectResponse, error) {
	return call(ctx, e, "inspect container", func(ctx context.Context, api *client.Client) (container.InspectResponse, error) {
		c, err := api.ContainerInspect(ctx, id)
		if err == nil && (c.ContainerJSONBase == nil || c.State == nil || c.Config == nil) {
			err = errMalformed
		}
		return c, err
	})
}
