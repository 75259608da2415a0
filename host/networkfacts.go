package host

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podbridge/podbridge/internal/podnet"
)

const peersPath = "/apis/" + podnet.Group + "/" + podnet.Version + "/namespaces/" + podnet.Namespace + "/" + podnet.Resource

// networkFacts is what the cluster says of the pod network.
type networkFacts struct {
	podnet.Settings
	image string
	// ca holds the certificates with which an agent checks the API server's.
	ca string
	// env holds the DaemonSet's variables that have plain values.
	env    map[string]string
	dns    []string
	domain string
	peers  []podnet.Peer
}

// A settingError is a mistake in network.yaml.
type settingError struct{ error }

func (n *podNetwork) discover(ctx context.Context) (*networkFacts, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	client := n.caches.client
	agents, err := client.AppsV1().DaemonSets(podnet.Namespace).Get(ctx, podnet.Agent, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	agent := agents.Spec.Template.Spec.Containers[0]
	found := &networkFacts{image: agent.Image, env: map[string]string{}}
	for _, variable := range agent.Env {
		if variable.ValueFrom == nil {
			found.env[variable.Name] = variable.Value
		}
	}
	if found.Settings, err = podnet.ParseSettings(func(name string) string { return found.env[name] }); err != nil {
		return nil, settingError{err}
	}
	if found.APIServer = cmp.Or(found.APIServer, n.apiServer); found.APIServer == "" {
		if found.APIServer, err = n.findAPIServer(ctx); err != nil {
			return nil, err
		}
	}
	root, err := client.CoreV1().ConfigMaps(podnet.Namespace).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's CA: %w", err)
	}
	found.ca = root.Data[v1.ServiceAccountRootCAKey]
	if found.dns, found.domain, err = n.findDNS(ctx); err != nil {
		return nil, err
	}
	list, err := client.CoreV1().RESTClient().Get().AbsPath(peersPath).SetHeader("Accept", "application/json").DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing Peers: %w", err)
	}
	if err := json.Unmarshal(list, &struct{ Items *[]podnet.Peer }{&found.peers}); err != nil {
		return nil, fmt.Errorf("listing Peers: %w", err)
	}
	return found, n.checkPool(ctx, found)
}

// findAPIServer returns an endpoint of the Service kubernetes. It keeps to one for as long as that
// is listed, since a new address replaces every agent.
func (n *podNetwork) findAPIServer(ctx context.Context) (string, error) {
	slice, err := n.caches.client.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return "", err
	}
	var addresses []string
	if err == nil && len(slice.Ports) > 0 && slice.Ports[0].Port != nil {
		for _, endpoint := range slice.Endpoints {
			addresses = append(addresses, net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(int(*slice.Ports[0].Port))))
		}
	}
	if len(addresses) > 0 && !slices.Contains(addresses, n.foundAPIServer) {
		n.foundAPIServer = slices.Min(addresses)
	}
	if n.foundAPIServer == "" {
		return "", settingError{fmt.Errorf("the Service kubernetes has no endpoint, so network.yaml must set %s", podnet.EnvAPIServer)}
	}
	return n.foundAPIServer, nil
}

// corefileDomain finds the first zone of CoreDNS's plugin kubernetes.
var corefileDomain = regexp.MustCompile(`(?m)^\s*kubernetes[ \t]+([a-z0-9](?:[a-z0-9.-]*[a-z0-9])?)`)

// findDNS returns nothing for what the cluster does not tell.
func (n *podNetwork) findDNS(ctx context.Context) (servers []string, domain string, _ error) {
	services, _ := n.caches.services().Lister().Services(metav1.NamespaceSystem).List(labels.SelectorFromSet(labels.Set{"k8s-app": "kube-dns"})) // A cache can't fail.
	slices.SortFunc(services, func(a, b *v1.Service) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, service := range services {
		for _, text := range service.Spec.ClusterIPs {
			if ip, _ := netip.ParseAddr(text); ip.Is4() && servers == nil && slices.ContainsFunc(service.Spec.Ports, func(p v1.ServicePort) bool { return p.Port == 53 }) {
				servers = []string{text}
			}
		}
	}
	config, err := n.caches.client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "coredns", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return servers, "", nil
	} else if err != nil {
		return nil, "", err
	}
	if match := corefileDomain.FindStringSubmatch(config.Data["Corefile"]); match != nil {
		domain = match[1]
	}
	return servers, domain, nil
}

// checkPool compares the pool with the cluster's ranges. Each agent compares it with its machine's.
func (n *podNetwork) checkPool(ctx context.Context, found *networkFacts) error {
	overlap := func(text, whose string) error {
		if r, _ := netip.ParsePrefix(text); r.Overlaps(found.Pool) {
			return settingError{fmt.Errorf("the pool %s overlaps %s, %s: choose another %s in network.yaml", found.Pool, r, whose, podnet.EnvPool)}
		}
		return nil
	}
	for _, peer := range found.peers {
		if err := overlap(peer.Spec.Range, "the podCIDR of the node "+peer.Spec.Node); peer.Spec.Node != "" && err != nil {
			return err
		}
	}
	ranges, err := n.caches.client.NetworkingV1().ServiceCIDRs().List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		// Before v1.33 only the Services themselves show where their range lies.
		services, _ := n.caches.services().Lister().List(labels.Everything()) // A cache can't fail.
		for _, service := range services {
			if err := overlap(service.Spec.ClusterIP+"/32", "the address of a Service"); err != nil {
				return err
			}
		}
		return nil
	} else if err != nil {
		return err
	}
	for _, item := range ranges.Items {
		for _, text := range item.Spec.CIDRs {
			if err := overlap(text, "the range of Services"); err != nil {
				return err
			}
		}
	}
	return nil
}
