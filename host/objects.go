package host

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/podbridge/podbridge/plan"
)

const (
	kindConfigMap = "ConfigMap"
	kindSecret    = "Secret"
	kindService   = "Service"
)

type objectKey struct{ kind, namespace, name string }

// objectWatches runs one watch for each ConfigMap or Secret that somebody holds.
type objectWatches struct {
	client kubernetes.Interface
	// ctx is the parent of all watches, which stop ends.
	ctx  context.Context
	stop context.CancelFunc

	mu      sync.Mutex
	watches map[objectKey]*objectWatch
}

type objectWatch struct {
	stop    context.CancelFunc
	holders map[*holder]struct{}
	// synced is set from the first answer on. The object is nil if there is none.
	synced bool
	object any
}

type holder struct{ changed func() }

func newObjectWatches(client kubernetes.Interface) *objectWatches {
	ctx, stop := context.WithCancel(context.Background())
	return &objectWatches{client: client, ctx: ctx, stop: stop, watches: map[objectKey]*objectWatch{}}
}

// hold keeps the object watched until release is called.
func (o *objectWatches) hold(key objectKey, changed func()) (release func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	w := o.watches[key]
	if w == nil {
		w = o.start(key)
		o.watches[key] = w
	}
	h := &holder{changed}
	w.holders[h] = struct{}{}
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(w.holders, h)
		if len(w.holders) == 0 && o.watches[key] == w {
			w.stop()
			delete(o.watches, key)
		}
	}
}

func (o *objectWatches) start(key objectKey) *objectWatch {
	ctx, stop := context.WithCancel(o.ctx)
	w := &objectWatch{stop: stop, holders: map[*holder]struct{}{}}
	if key.kind == kindService {
		return w // One informer serves them all, and calls servicesChanged.
	}
	seen := func(object runtime.Object) {
		dropManagedFields(object)
		o.mu.Lock()
		w.synced, w.object = true, object
		o.mu.Unlock()
		o.announce(w)
	}
	// A host with the right to get the object but not to list it still sees changes: each
	// failure has the holders read it again.
	failed := func(err error) {
		utilruntime.HandleErrorWithContext(ctx, err, "Failed to watch", "kind", key.kind, "namespace", key.namespace, "name", key.name)
		o.announce(w)
	}
	if key.kind == kindSecret {
		go follower[*v1.SecretList]{o.client.CoreV1().Secrets(key.namespace), key.name, seen}.run(ctx, failed)
	} else {
		go follower[*v1.ConfigMapList]{o.client.CoreV1().ConfigMaps(key.namespace), key.name, seen}.run(ctx, failed)
	}
	return w
}

func (o *objectWatches) announce(w *objectWatch) {
	o.mu.Lock()
	holders := slices.Collect(maps.Keys(w.holders))
	o.mu.Unlock()
	for _, h := range holders {
		h.changed()
	}
}

func (o *objectWatches) servicesChanged(namespace string) {
	o.mu.Lock()
	w := o.watches[objectKey{kindService, namespace, ""}]
	o.mu.Unlock()
	if w != nil {
		o.announce(w)
	}
}

// watchedOr returns what the object's watch has seen, or what get returns if there is no
// watch or it has had no answer yet.
func watchedOr[T any](ctx context.Context, o *objectWatches, key objectKey, get func(context.Context, string, metav1.GetOptions) (*T, error)) (*T, error) {
	var seen objectWatch
	o.mu.Lock()
	if w := o.watches[key]; w != nil {
		seen = *w
	}
	o.mu.Unlock()
	switch {
	case !seen.synced:
		return get(ctx, key.name, metav1.GetOptions{})
	case seen.object == nil:
		return nil, apierrors.NewNotFound(v1.Resource(strings.ToLower(key.kind)+"s"), key.name)
	}
	return seen.object.(*T), nil
}

// podHandler holds the objects that each pod names, until the pod has finished or gone.
func (o *objectWatches) podHandler() cache.ResourceEventHandler {
	held := map[types.UID][]func(){} // An informer makes one call at a time.
	drop := func(pod *v1.Pod) {
		for _, release := range held[pod.UID] {
			release()
		}
		delete(held, pod.UID)
	}
	return podEvents(func(pod *v1.Pod) {
		holds := o.holdNeeds(pod)
		drop(pod)
		held[pod.UID] = holds
	}, drop)
}

func (o *objectWatches) holdNeeds(pod *v1.Pod) (holds []func()) {
	if finished(pod) {
		return nil
	}
	needs := plan.Needs(pod)
	for kind, names := range map[string][]string{kindConfigMap: needs.ConfigMaps, kindSecret: needs.Secrets} {
		for _, name := range names {
			holds = append(holds, o.hold(objectKey{kind, pod.Namespace, name}, func() {}))
		}
	}
	return holds
}
