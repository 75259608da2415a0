package host

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"github.com/podbridge/podbridge/provider"
)

// EventSink returns a provider.Config.OnEvent that records events about the pod, container
// or node that a kubelet would name, so that kubectl describe shows them.
//
// The node gets many findings with one reason, and a recorder's defaults merge them from
// the tenth on. Raise MaxEvents and BurstSize in its record.CorrelatorOptions.
func EventSink(recorder record.EventRecorder, node string) func(provider.Event) {
	return func(e provider.Event) {
		about := &v1.ObjectReference{Kind: "Node", Name: node, UID: types.UID(node)}
		if pod := e.Pod; pod != nil {
			about = &v1.ObjectReference{
				APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
				ResourceVersion: pod.ResourceVersion, FieldPath: e.FieldPath(),
			}
		}
		recorder.Event(about, e.Type, e.Reason, e.Message)
	}
}
