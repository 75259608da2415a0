// Package web speaks the protocol of virtual-kubelet's web broker, at both ends,
// so that a back end can live in another process or be written in another language.
//
// A [Client] is a provider that forwards every call to a broker. [Handler] is a
// broker that serves any [Provider]. Bodies are the JSON of the Kubernetes types,
// any 2xx is success, and 404 means that there is no such pod.
//
//	POST   /createPod         in: v1.Pod
//	PUT    /updatePod         in: v1.Pod
//	DELETE /deletePod         in: v1.Pod
//	GET    /getPod            ?namespace=&name=    out: v1.Pod
//	GET    /getPodStatus      ?namespace=&name=    out: v1.PodStatus
//	GET    /getPods           out: []v1.Pod
//	GET    /getChanges        ?mark=&wait=         out: the names of changed pods; optional
//	GET    /getContainerLogs  ?namespace=&podName=&containerName=&tail=    out: text
//	GET    /capacity          out: v1.ResourceList
//	GET    /nodeConditions    out: []v1.NodeCondition
//	GET    /nodeAddresses     out: []v1.NodeAddress
package web

import (
	"context"
	"io"
	"net/http"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// Provider is virtual-kubelet's PodLifecycleHandler. One that is also a [Logger], a
// [Node] and a backend.ChangeReader of its pods is served in full.
type Provider interface {
	CreatePod(ctx context.Context, pod *v1.Pod) error
	UpdatePod(ctx context.Context, pod *v1.Pod) error
	DeletePod(ctx context.Context, pod *v1.Pod) error
	GetPod(ctx context.Context, namespace, name string) (*v1.Pod, error)
	GetPodStatus(ctx context.Context, namespace, name string) (*v1.PodStatus, error)
	GetPods(ctx context.Context) ([]*v1.Pod, error)
}

// Logger is a provider that serves containers' logs.
type Logger interface {
	Logs(ctx context.Context, namespace, pod, container string, opts backend.LogOptions) (io.ReadCloser, error)
}

// Node is a provider that describes its node.
type Node interface {
	Capacity(ctx context.Context) (v1.ResourceList, error)
	NodeConditions(ctx context.Context) ([]v1.NodeCondition, error)
	NodeAddresses(ctx context.Context) ([]v1.NodeAddress, error)
}

// A route is one call of the protocol.
type route struct {
	method, name string
	ofPod        bool // It is about a pod that may not exist, so 404 has a meaning.
}

var (
	createPod        = route{http.MethodPost, "createPod", false}
	updatePod        = route{http.MethodPut, "updatePod", true}
	deletePod        = route{http.MethodDelete, "deletePod", true}
	getPod           = route{http.MethodGet, "getPod", true}
	getPodStatus     = route{http.MethodGet, "getPodStatus", true}
	getPods          = route{http.MethodGet, "getPods", false}
	getChanges       = route{http.MethodGet, "getChanges", false}
	getContainerLogs = route{http.MethodGet, "getContainerLogs", true}
	capacity         = route{http.MethodGet, "capacity", false}
	nodeConditions   = route{http.MethodGet, "nodeConditions", false}
	nodeAddresses    = route{http.MethodGet, "nodeAddresses", false}
)

// op names the call in errors.
func (r route) op() string { return "web: " + r.name }

// The parameters of queries.
const (
	paramNamespace = "namespace"
	paramName      = "name"
	paramPod       = "podName"
	paramContainer = "containerName"
	paramMark      = "mark"
	paramWait      = "wait"
	paramTail      = "tail"
)

const jsonType = "application/json"

// statuses gives each kind of error a status of its own, so that it is the same
// kind at both ends.
var statuses = map[podbridge.Kind]int{
	podbridge.ErrInvalid:          http.StatusBadRequest,
	podbridge.ErrDenied:           http.StatusForbidden,
	podbridge.ErrNotFound:         http.StatusNotFound,
	podbridge.ErrRefused:          http.StatusUnprocessableEntity,
	podbridge.ErrMissingReference: http.StatusFailedDependency,
	podbridge.ErrUnsupported:      http.StatusNotImplemented,
	podbridge.ErrTransient:        http.StatusServiceUnavailable,
	podbridge.ErrNoCapacity:       http.StatusInsufficientStorage,
}
