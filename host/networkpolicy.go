package host

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	networkinginformers "k8s.io/client-go/informers/networking/v1"

	"github.com/podbridge/podbridge"
)

const reasonPolicyNotEnforced = "NetworkPolicyNotEnforced"

// networkPolicies finds the pods that a NetworkPolicy would restrict. Only the pod network enforces one.
type networkPolicies struct {
	informer networkinginformers.NetworkPolicyInformer
	caches   *caches
	warn     func(pod *v1.Pod, reason, message string)
	enforced func(*v1.Pod) bool

	mu sync.Mutex
	// told holds the policies that each pod's user was last told of.
	told map[types.UID]string
}

// admit returns the finding on a pod that is about to be created, if there is one.
func (n *networkPolicies) admit(pod *v1.Pod) []podbridge.Finding {
	names := n.restricting(pod)
	n.tell(pod, names)
	if names == "" {
		return nil
	}
	return []podbridge.Finding{{
		Field: "metadata.labels", Code: podbridge.CodeUnsupported, Severity: podbridge.Refused, Scope: podbridge.ScopePod,
		Message: fmt.Sprintf("The NetworkPolicy %s selects this pod, but this node enforces none, so the pod's traffic would not be restricted.", names),
	}}
}

// follow warns of a policy that comes to select a pod that has started, which runs on. It calls
// retry with a pod that has not, once no policy selects it any more.
func (n *networkPolicies) follow(ctx context.Context, retry func(context.Context, *v1.Pod)) error {
	podChanged := func(pod *v1.Pod) {
		if finished(pod) || pod.DeletionTimestamp != nil {
			return
		}
		var names string
		if !n.enforced(pod) {
			names = n.restricting(pod)
		}
		switch {
		case pod.Status.Phase == v1.PodRunning:
			if n.tell(pod, names) && names != "" {
				n.warn(pod, reasonPolicyNotEnforced, fmt.Sprintf(
					"The NetworkPolicy %s selects this pod, but this node enforces none. The pod runs on, and its traffic is not restricted.", names))
			}
		case names == "" && n.tell(pod, ""):
			retry(ctx, pod)
		}
	}
	forget := func(pod *v1.Pod) { n.tell(pod, "") }
	if _, err := n.caches.pods.Informer().AddEventHandler(podEvents(podChanged, forget)); err != nil {
		return err
	}
	_, err := n.informer.Informer().AddEventHandler(namespaceEvents(func(namespace string) {
		pods, _ := n.caches.podLister.Pods(namespace).List(labels.Everything()) // A cache can't fail.
		for _, pod := range pods {
			podChanged(pod)
		}
	}))
	return err
}

// tell notes which policies the pod's user is told of, and reports whether that is news.
func (n *networkPolicies) tell(pod *v1.Pod, names string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	before := n.told[pod.UID]
	if n.told[pod.UID] = names; names == "" {
		delete(n.told, pod.UID)
	}
	return names != before
}

// restricting names the policies that keep any traffic from the pod, or is empty. Policies add
// up, so one that allows everything in a direction undoes the others there.
func (n *networkPolicies) restricting(pod *v1.Pod) string {
	if pod.Spec.HostNetwork {
		return "" // Kubernetes promises such a pod no policy.
	}
	policies, _ := n.informer.Lister().NetworkPolicies(pod.Namespace).List(labels.Everything()) // A cache can't fail.
	policies = slices.DeleteFunc(policies, func(policy *networkingv1.NetworkPolicy) bool {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		return err == nil && !selector.Matches(labels.Set(pod.Labels))
	})
	var names []string
	for _, direction := range []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress} {
		var isolating []string
		open := false
		for _, policy := range policies {
			if slices.Contains(policy.Spec.PolicyTypes, direction) {
				isolating = append(isolating, policy.Name)
				open = open || allowsAll(&policy.Spec, direction)
			}
		}
		if !open {
			names = append(names, isolating...)
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

func allowsAll(spec *networkingv1.NetworkPolicySpec, direction networkingv1.PolicyType) bool {
	if direction == networkingv1.PolicyTypeIngress {
		return slices.ContainsFunc(spec.Ingress, func(r networkingv1.NetworkPolicyIngressRule) bool { return len(r.From)+len(r.Ports) == 0 })
	}
	return slices.ContainsFunc(spec.Egress, func(r networkingv1.NetworkPolicyEgressRule) bool { return len(r.To)+len(r.Ports) == 0 })
}
