//go:build linux

package agent

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/network/internal/firewall"
)

// redirector is a part that keeps a table of redirects in step with some of the cluster's objects.
type redirector[T metav1.Object] struct {
	table string
	watch func(kubernetes.Interface) cache.SharedIndexInformer
	wants func(T) []firewall.Redirect

	// written holds the result of the latest write.
	written atomic.Pointer[error]
}

// KubeletPorts returns the part that leads the kubelet's port on each virtual node's address to
// that kubelet. So logs and exec pass through no machine, and need none to be up.
func KubeletPorts(cfg *Config) Part {
	return &redirector[*v1.Node]{table: "podbridge-kubelets", wants: cfg.kubeletPort, watch: func(client kubernetes.Interface) cache.SharedIndexInformer {
		return coreinformers.NewFilteredNodeInformer(client, 0, nil, func(opts *metav1.ListOptions) { opts.LabelSelector = "type=virtual-kubelet" })
	}}
}

func (c *Config) kubeletPort(node *v1.Node) []firewall.Redirect {
	own, kubelet := podnet.AddressesOf(node)
	// A node must not draw to itself what is meant for a pod, or for an address outside the pool.
	if own == kubelet || !c.Pool.Contains(own) || own != podnet.Gateway(netip.PrefixFrom(own, podnet.RangeBits).Masked()) {
		return nil
	}
	port := uint16(node.Status.DaemonEndpoints.KubeletEndpoint.Port)
	return []firewall.Redirect{{Protocol: unix.IPPROTO_TCP, From: netip.AddrPortFrom(own, port), To: netip.AddrPortFrom(kubelet, port)}}
}

// HostPorts returns the part that publishes pods' hostPorts on a Nomad client. Nomad itself can't
// tell one address or protocol from another.
func HostPorts(cfg *Config) Part {
	return &redirector[*v1.Pod]{table: "podbridge-hostports", wants: cfg.hostPorts, watch: func(client kubernetes.Interface) cache.SharedIndexInformer {
		return coreinformers.NewFilteredPodInformer(client, metav1.NamespaceAll, 0, nil, func(opts *metav1.ListOptions) {
			opts.FieldSelector = "status.phase!=Succeeded,status.phase!=Failed," + fields.OneTermEqualSelector("spec.nodeName", cfg.Node).String()
		})
	}}
}

var protocols = map[v1.Protocol]uint8{v1.ProtocolTCP: unix.IPPROTO_TCP, v1.ProtocolUDP: unix.IPPROTO_UDP, v1.ProtocolSCTP: unix.IPPROTO_SCTP}

// hostPorts publishes a pod's ports on its machine. Any machine of the node may have the node's
// address, or the one that a port names, so those lead to the pod wherever it is.
func (c *Config) hostPorts(pod *v1.Pod) (redirects []firewall.Redirect) {
	target, _ := netip.ParseAddr(pod.Status.PodIP) // No prefix contains the zero value.
	if pod.Spec.HostNetwork || !c.Pool.Contains(target) {
		return nil
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, port := range container.Ports {
			address, here := netip.IPv4Unspecified(), c.Range.Contains(target)
			if port.HostIP != "" {
				address, _ = netip.ParseAddr(port.HostIP)
			}
			if port.HostPort == 0 || !address.Is4() || address.IsLoopback() && !here {
				continue
			}
			if address.IsUnspecified() && !here {
				address = podnet.Gateway(c.Range)
			}
			redirects = append(redirects, firewall.Redirect{
				Protocol: protocols[port.Protocol], Local: true,
				From: netip.AddrPortFrom(address, uint16(port.HostPort)), To: netip.AddrPortFrom(target, uint16(port.ContainerPort)),
			})
		}
	}
	return redirects
}

// Run leaves an earlier agent's redirects in place until it has heard from the API server.
func (r *redirector[T]) Run(ctx context.Context, cluster Cluster) error {
	informer, changed := r.watch(cluster.Client), make(chan struct{}, 1)
	tell := func(objects ...any) {
		if len(objects) != 2 || !slices.Equal(r.wants(objects[0].(T)), r.wants(objects[1].(T))) {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { tell() }, UpdateFunc: func(before, after any) { tell(before, after) }, DeleteFunc: func(any) { tell() },
	}); err != nil {
		return err
	}
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	for had := sets.New[firewall.Redirect](); ctx.Err() == nil; retry.Await(ctx, changed, repairInterval) {
		objects := informer.GetStore().List()
		// The oldest object keeps a port that two want.
		slices.SortFunc(objects, func(a, b any) int { return a.(T).GetCreationTimestamp().Compare(b.(T).GetCreationTimestamp().Time) })
		var want []firewall.Redirect
		for _, object := range objects {
			want = append(want, r.wants(object.(T))...)
		}
		err := firewall.SetRedirects(r.table, want)
		if has := sets.New(want...); err == nil {
			err, had = forgetFlows(has.SymmetricDifference(had)), has
		}
		r.written.Store(&err)
	}
	return nil
}

// forgetFlows has the kernel translate anew what is sent to these UDP ports. A sender that never
// pauses would otherwise stay with the old target.
func forgetFlows(changed sets.Set[firewall.Redirect]) error {
	var flows []netlink.CustomConntrackFilter
	for r := range changed {
		if r.Protocol == unix.IPPROTO_UDP {
			flows = append(flows, flowsTo(r.From))
		}
	}
	if len(flows) == 0 {
		return nil
	}
	_, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, flows...)
	if errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil
	}
	return err
}

type flowsTo netip.AddrPort

func (f flowsTo) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	to := netip.AddrPort(f)
	return flow.Forward.Protocol == unix.IPPROTO_UDP && flow.Forward.DstPort == to.Port() &&
		(to.Addr().IsUnspecified() || flow.Forward.DstIP.Equal(to.Addr().AsSlice()))
}

// Check returns an error unless the redirects are written.
func (r *redirector[T]) Check() error {
	if err := r.written.Load(); err != nil {
		return *err
	}
	return errors.New("the table " + r.table + " is not written yet")
}

// Remove deletes the redirects.
func (r *redirector[T]) Remove() error {
	return firewall.DeleteTable(nftables.TableFamilyIPv4, r.table)
}
