package status

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/internal/podspec"
)

// Compute returns the status that a kubelet would report. It carries on from
// pod.Status, and uses now for the times that the back end did not give. Computing
// again from the result and the same observation changes nothing, whatever the time.
// A nil pod counts as an empty one.
//
// An init container whose end was not seen keeps its last state, where a kubelet would assume
// that it succeeded. A container's volumeMounts are not reported.
func Compute(pod *v1.Pod, seen Observation, now time.Time) v1.PodStatus {
	if pod == nil {
		pod = &v1.Pod{}
	}
	var st v1.PodStatus
	pod.Status.DeepCopyInto(&st)
	c := computation{pod: pod, seen: &seen, now: stamp(now), final: podspec.Terminal(st.Phase)}
	observed := lookup(seen.Containers, func(o *Container) string { return o.Name })

	st.InitContainerStatuses = c.containers(pod.Spec.InitContainers, initRole, st.InitContainerStatuses, observed)
	st.ContainerStatuses = c.containers(pod.Spec.Containers, appRole, st.ContainerStatuses, observed)
	st.EphemeralContainerStatuses = c.ephemeral(st.EphemeralContainerStatuses, observed)
	tally := c.tally(&st)
	slices.SortFunc(st.ContainerStatuses, byName)

	if !c.final {
		st.Phase = tally.phase(seen.Outcome, st.Phase)
		st.Reason, st.Message = seen.Reason, clip(seen.Message, maxPodMessage)
	}
	if st.StartTime == nil {
		st.StartTime = ptr.To(stampOr(seen.StartedAt, c.now))
	}
	if st.QOSClass == "" {
		st.QOSClass = qosClass(&pod.Spec)
	}
	st.ObservedGeneration = max(0, pod.Generation)
	setAddresses(&st, &seen)
	c.setConditions(&st, &tally)
	return st
}

// A computation is one call of Compute.
type computation struct {
	pod  *v1.Pod
	seen *Observation
	now  metav1.Time
	// final is set if the pod had finished before.
	final bool
}

// stamp cuts a time to the seconds that the API server keeps, so that a status equals
// its stored copy.
func stamp(t time.Time) metav1.Time { return metav1.NewTime(t.UTC().Truncate(time.Second)) }

// stampOr is stamp for a time that may be unknown. Servers write the start of Unix time for
// that too, and an API server can't read a year of five digits.
func stampOr(t time.Time, otherwise metav1.Time) metav1.Time {
	const year10000 = 253402300800
	if unix := t.Unix(); unix <= 0 || unix >= year10000 {
		return otherwise
	}
	return stamp(t)
}

// The limits on messages, in bytes, which keep a pod small enough for an API server to store.
// Those for containers are a kubelet's for termination messages.
const (
	maxPodMessage        = 32 << 10
	maxContainerMessage  = 4 << 10
	maxContainerMessages = 12 << 10
)

// clip returns the start of a message, as the valid UTF-8 that an API server would store.
func clip(message string, most int) string {
	if len(message) > most {
		message = message[:most]
	}
	return strings.ToValidUTF8(message, "?")
}

// lookup returns a function that finds an item by name, or nil, in constant time.
func lookup[T any](items []T, name func(*T) string) func(string) *T {
	const worthAMap = 8
	if len(items) < worthAMap {
		return func(want string) *T {
			for i := len(items) - 1; i >= 0; i-- {
				if name(&items[i]) == want {
					return &items[i]
				}
			}
			return nil
		}
	}
	byName := make(map[string]*T, len(items))
	for i := range items {
		byName[name(&items[i])] = &items[i]
	}
	return func(want string) *T { return byName[want] }
}

// setAddresses keeps the previous addresses unless valid ones were observed.
func setAddresses(st *v1.PodStatus, seen *Observation) {
	var ips []v1.PodIP
	var firstIs4 bool
	for _, text := range seen.IPs {
		if ip, ok := parseIP(text); ok && (len(ips) == 0 || len(ips) == 1 && ip.Is4() != firstIs4) {
			ips, firstIs4 = append(ips, v1.PodIP{IP: ip.String()}), ip.Is4()
		}
	}
	if len(ips) > 0 {
		st.PodIP, st.PodIPs = ips[0].IP, ips
	}
	if ip, ok := parseIP(seen.HostIP); ok {
		st.HostIP = ip.String()
		st.HostIPs = []v1.HostIP{{IP: st.HostIP}}
	}
}

func parseIP(text string) (netip.Addr, bool) {
	if text == "" {
		return netip.Addr{}, false
	}
	ip, err := netip.ParseAddr(text)
	return ip.Unmap().WithZone(""), err == nil && !ip.IsUnspecified()
}
