package provider

import (
	"reflect"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// A storedPod is a pod without its status, kept small. A spec is most of a pod's memory, and
// is only read when something happens. In the API server's encoding it takes a fifth of
// the room, and the garbage collector need not look into it.
type storedPod struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	// deadline is the spec's activeDeadlineSeconds, which every decision reads.
	deadline *int64
	// plain stands in for encoded if decoding would not give exactly the same spec.
	encoded []byte
	plain   *v1.PodSpec
}

// storePod keeps references into the pod, which must not change afterwards.
func storePod(pod *v1.Pod) *storedPod {
	s := &storedPod{TypeMeta: pod.TypeMeta, ObjectMeta: pod.ObjectMeta, deadline: pod.Spec.ActiveDeadlineSeconds}
	var decoded v1.PodSpec
	encoded, err := pod.Spec.DeepCopy().Marshal()
	if err == nil && decoded.Unmarshal(encoded) == nil && reflect.DeepEqual(&decoded, &pod.Spec) {
		s.encoded = encoded
	} else {
		s.plain = ptr.To(pod.Spec)
	}
	return s
}

// spec returns the pod's spec, which the caller must not change.
func (s *storedPod) spec() *v1.PodSpec {
	if s.plain != nil {
		return s.plain
	}
	spec := new(v1.PodSpec)
	_ = spec.Unmarshal(s.encoded) // storePod has seen that this works.
	return spec
}

func (s *storedPod) withStatus(st v1.PodStatus) *v1.Pod {
	return &v1.Pod{TypeMeta: s.TypeMeta, ObjectMeta: s.ObjectMeta, Spec: *s.spec(), Status: st}
}

func (s *storedPod) withMeta(meta metav1.ObjectMeta) *storedPod {
	next := *s
	next.ObjectMeta = meta
	return &next
}
