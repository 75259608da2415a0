//go:build linux

package policy

import (
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	networkinginformers "k8s.io/client-go/informers/networking/v1"
	networkinglisters "k8s.io/client-go/listers/networking/v1"

	"github.com/podbridge/podbridge/internal/podnet"
)

// trim keeps what policies need of a pod, since each machine holds all of the cluster's.
func (e *Enforcer) trim(object any) (any, error) {
	pod, ok := object.(*v1.Pod)
	if !ok {
		return object, nil
	}
	lean := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion, Labels: pod.Labels},
		Spec:       v1.PodSpec{NodeName: pod.Spec.NodeName, HostNetwork: pod.Spec.HostNetwork},
		Status:     v1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP, PodIPs: pod.Status.PodIPs},
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if len(c.Ports) > 0 {
			lean.Spec.Containers = append(lean.Spec.Containers, v1.Container{Ports: c.Ports})
		}
	}
	// A pod from before the network, or on the machine's own, is left alone. One that has
	// stopped is about to give its address up.
	if pod.Spec.NodeName == e.Config.Node && (!e.Config.Pool.Contains(addressOf(pod)) || stopped(pod)) {
		lean.Status.PodIP, lean.Status.PodIPs = "", nil
	}
	return lean, nil
}

func stopped(pod *v1.Pod) bool {
	return pod.DeletionTimestamp != nil && !slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses),
		func(c v1.ContainerStatus) bool { return c.State.Running != nil })
}

func addressOf(pod *v1.Pod) netip.Addr {
	address, _ := netip.ParseAddr(pod.Status.PodIP) // No prefix contains the zero value.
	return address
}

// allowingNode shows the controller each policy with one more rule. Kubernetes always lets a
// pod's node reach it, for probes. Here that means the pod's machine, and the virtual kubelet.
type allowingNode struct {
	networkinginformers.NetworkPolicyInformer
	*Enforcer
}

func (a allowingNode) Lister() networkinglisters.NetworkPolicyLister {
	return lister{a.NetworkPolicyInformer.Lister(), a}
}

func (a allowingNode) rule() networkingv1.NetworkPolicyIngressRule {
	var rule networkingv1.NetworkPolicyIngressRule
	allow := func(address netip.Addr) {
		rule.From = append(rule.From, networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: address.String() + "/32"}})
	}
	allow(podnet.Gateway(a.Config.Range))
	if kubelet := a.kubelet.Load(); kubelet != nil {
		allow(*kubelet)
	}
	return rule
}

// kubeletAddress returns the virtual kubelet's address if that lies beyond the tunnel, or else nil.
// Outside the tunnel it may be shared by all that its machine masquerades.
func kubeletAddress(node *v1.Node) *netip.Addr {
	tunnel, err := netlink.LinkByName(podnet.Tunnel)
	if node == nil || err != nil {
		return nil
	}
	if _, kubelet := podnet.AddressesOf(node); kubelet.IsValid() {
		if routes, _ := netlink.RouteGet(kubelet.AsSlice()); len(routes) > 0 && routes[0].LinkIndex == tunnel.Attrs().Index {
			return &kubelet
		}
	}
	return nil
}

type lister struct {
	networkinglisters.NetworkPolicyLister
	allowing allowingNode
}

func (l lister) NetworkPolicies(namespace string) networkinglisters.NetworkPolicyNamespaceLister {
	return namespaceLister{l.NetworkPolicyLister.NetworkPolicies(namespace), l.allowing}
}

type namespaceLister struct {
	networkinglisters.NetworkPolicyNamespaceLister
	allowing allowingNode
}

func (l namespaceLister) List(selector labels.Selector) ([]*networkingv1.NetworkPolicy, error) {
	policies, err := l.NetworkPolicyNamespaceLister.List(selector)
	rule := l.allowing.rule()
	for i, cached := range policies {
		// The rule counts only in a policy of the type Ingress.
		policy := *cached
		policy.Spec.Ingress = append(slices.Clip(policy.Spec.Ingress), rule)
		policies[i] = &policy
	}
	return policies, err
}
