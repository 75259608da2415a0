package faultrun

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
)

// An apiServer holds the pods, which is all that survives a kill. A stored pod is
// replaced, never changed.
type apiServer struct {
	mu      sync.Mutex
	pods    map[string]*v1.Pod
	version int
	// dirty holds the names that the host has to sync.
	dirty map[string]bool
}

func newAPIServer() *apiServer {
	return &apiServer{pods: map[string]*v1.Pod{}, dirty: map[string]bool{}}
}

func (a *apiServer) store(pod v1.Pod) {
	a.version++
	pod.ResourceVersion = strconv.Itoa(a.version)
	a.pods[pod.Name] = &pod
}

func (a *apiServer) create(pod *v1.Pod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.store(*pod)
	a.dirty[pod.Name] = true
}

func (a *apiServer) markDeleted(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	pod := *a.pods[name]
	pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = ptr.To(metav1.Now()), pod.Spec.TerminationGracePeriodSeconds
	a.store(pod)
	a.dirty[name] = true
}

func (a *apiServer) remove(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.pods, name)
	a.dirty[name] = true
}

func (a *apiServer) updateStatus(reported *v1.Pod) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if old := a.pods[reported.Name]; old != nil && old.UID == reported.UID && !podspec.Terminal(old.Status.Phase) {
		pod := *old
		pod.Status = reported.Status
		a.store(pod)
	}
}

func (a *apiServer) get(name string) *v1.Pod {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.pods[name]
}

// lister is the provider's Config.Pods.
func (a *apiServer) lister(_, name string) (*v1.Pod, error) {
	if pod := a.get(name); pod != nil {
		return pod, nil
	}
	return nil, podbridge.ErrNotFound
}

// rewatch is a new informer: it has every pod synced, and knows of no deletion before it.
func (a *apiServer) rewatch() {
	a.mu.Lock()
	defer a.mu.Unlock()
	clear(a.dirty)
	for name := range a.pods {
		a.dirty[name] = true
	}
}

func (a *apiServer) takeDirty() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	defer clear(a.dirty)
	return slices.Sorted(maps.Keys(a.dirty))
}

func (a *apiServer) requeue(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.dirty[name] = true
}

func (a *apiServer) describe(name string) string {
	pod := a.get(name)
	if pod == nil {
		return "not in the API server"
	}
	return fmt.Sprintf("%s %s %q", pod.Status.Phase, pod.Status.Reason, pod.Status.Message)
}
