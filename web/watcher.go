package web

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/status"
)

// WatchOptions holds a [Watcher]'s settings.
type WatchOptions struct {
	// Interval is the pause between two lists. The default is one second.
	Interval time.Duration
	// OnError, if set, is told of each call of the watcher's own that failed. No
	// pod's status changes because of one.
	OnError func(error)
}

// A Watcher is a [Client] that is also virtual-kubelet's PodNotifier. It learns every
// status from one /getPods per round, where virtual-kubelet would ask for each pod in
// turn. It suits brokers whose list holds current statuses, as [Handler]'s does for
// the providers of this library.
type Watcher struct {
	*Client
	opts WatchOptions

	mu   sync.Mutex
	pods map[types.NamespacedName]*watched
}

// watched is the last that was heard of a pod. It is replaced, never changed.
type watched struct {
	pod      *v1.Pod
	reported bool // The host has this status.
}

// Watch returns a watcher that uses the client. It starts with NotifyPods.
func (c *Client) Watch(opts WatchOptions) *Watcher {
	if opts.Interval <= 0 {
		opts.Interval = time.Second
	}
	return &Watcher{Client: c, opts: opts, pods: map[types.NamespacedName]*watched{}}
}

// CreatePod is [Client.CreatePod]. A pod that the broker takes and then loses is
// reported, even if no list ever showed it.
func (w *Watcher) CreatePod(ctx context.Context, pod *v1.Pod) error {
	if err := w.Client.CreatePod(ctx, pod); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := w.pods[nameOf(pod)]; last == nil || last.pod.UID != pod.UID {
		w.pods[nameOf(pod)] = &watched{pod: pod.DeepCopy()}
	}
	return nil
}

// NotifyPods returns at once. Until ctx ends, it calls notify, from one goroutine,
// with each pod whose status has changed. An unfinished pod that the broker no longer
// has is reported as Failed, with unknown exit codes. Call it once.
func (w *Watcher) NotifyPods(ctx context.Context, notify func(*v1.Pod)) {
	go func() {
		for ctx.Err() == nil {
			if err := w.round(ctx, notify); err != nil && ctx.Err() == nil && w.opts.OnError != nil {
				w.opts.OnError(err)
			}
			select {
			case <-ctx.Done():
			case <-time.After(w.opts.Interval):
			}
		}
	}()
}

func (w *Watcher) round(ctx context.Context, notify func(*v1.Pod)) error {
	// What is created from here on is left to the next round, since the list may predate it.
	w.mu.Lock()
	before := maps.Clone(w.pods)
	w.mu.Unlock()
	pods, err := w.GetPods(ctx)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		name := nameOf(pod)
		last := before[name]
		delete(before, name)
		same := last != nil && last.reported && last.pod.UID == pod.UID && equality.Semantic.DeepEqual(&last.pod.Status, &pod.Status)
		if !same && w.replace(name, last, &watched{pod, true}) {
			notify(pod.DeepCopy())
		}
	}
	var errs []error
	for name, last := range before {
		if err := w.unlisted(ctx, name, last, notify); err != nil {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// unlisted ends a pod that the list lacks, once the broker has said by name that it
// is gone: a Failed status can't be taken back.
func (w *Watcher) unlisted(ctx context.Context, name types.NamespacedName, last *watched, notify func(*v1.Pod)) error {
	if phase := last.pod.Status.Phase; phase == v1.PodSucceeded || phase == v1.PodFailed {
		w.replace(name, last, nil)
		return nil
	}
	if _, err := w.GetPod(ctx, name.Namespace, name.Name); !errors.Is(err, podbridge.ErrNotFound) {
		return err
	}
	if w.replace(name, last, nil) {
		pod := last.pod.DeepCopy()
		gone := status.Observation{Outcome: status.Deleted, Reason: "NotFound", Message: "The broker no longer has this pod."}
		pod.Status = status.Compute(pod, gone, time.Now())
		notify(pod)
	}
	return nil
}

// replace sets or, with nil, removes an entry, unless a create has changed it since.
func (w *Watcher) replace(name types.NamespacedName, old, next *watched) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pods[name] != old {
		return false
	}
	if next == nil {
		delete(w.pods, name)
	} else {
		w.pods[name] = next
	}
	return true
}

func nameOf(pod *v1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}
