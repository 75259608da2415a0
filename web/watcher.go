package web

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/status"
)

// WatchOptions holds a [Watcher]'s settings.
type WatchOptions struct {
	// Interval is the pause between two lists. The default is one second. A broker that
	// tells of changes is listed only every ten minutes, and after a failure.
	Interval time.Duration
	// OnError, if set, is told of each call of the watcher's own that failed. No
	// pod's status changes because of one.
	OnError func(error)
}

// A Watcher is a [Client] that is also virtual-kubelet's PodNotifier. It learns every
// status from one /getPods per round, where virtual-kubelet would ask for each pod in
// turn, and then follows /getChanges where the broker has it. It suits brokers whose list holds whole pods with current statuses, as
// [Handler]'s does for the providers of this library.
//
// A broker that has restarted may list a workload without its spec. The watcher then
// sends the pod again, as an update, or as a delete if the host had deleted it.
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
	sent     bool // The host has sent this UID, so no namesake stands for it.
	deleted  bool // The host has deleted it.
	resent   bool // It was sent again, and has not been listed whole since.
}

// accepts reports whether a pod that the broker shows can stand for this name. The receiver may be nil.
func (last *watched) accepts(pod *v1.Pod) bool {
	return last == nil || !last.sent || last.pod.UID == pod.UID
}

// errOutdated says that the host changed a pod while the broker was asked about it.
var errOutdated = errors.New("the answer is outdated")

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
	return w.remember(pod, w.Client.CreatePod(ctx, pod))
}

// UpdatePod is [Client.UpdatePod].
func (w *Watcher) UpdatePod(ctx context.Context, pod *v1.Pod) error {
	return w.remember(pod, w.Client.UpdatePod(ctx, pod))
}

// DeletePod is [Client.DeletePod].
func (w *Watcher) DeletePod(ctx context.Context, pod *v1.Pod) error {
	if err := w.Client.DeletePod(ctx, pod); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := w.pods[nameOf(pod)]; last != nil && last.pod.UID == pod.UID {
		next := *last
		next.deleted = true
		w.pods[nameOf(pod)] = &next
	}
	return nil
}

// remember keeps a pod that the host has sent, unless sending it failed with err.
func (w *Watcher) remember(pod *v1.Pod, err error) error {
	if err != nil {
		return err
	}
	next := &watched{pod: pod.DeepCopy(), sent: true}
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := w.pods[nameOf(pod)]; last != nil && last.pod.UID == pod.UID {
		next.pod.Status, next.reported, next.deleted = last.pod.Status, last.reported, last.deleted
	}
	w.pods[nameOf(pod)] = next
	return nil
}

// NotifyPods returns at once. Until ctx ends, it calls notify, from one goroutine,
// with each pod whose status has changed. An unfinished pod that the broker no longer
// has is reported as Failed, with unknown exit codes. Call it once.
func (w *Watcher) NotifyPods(ctx context.Context, notify func(*v1.Pod)) {
	go func() {
		for ctx.Err() == nil {
			if err := w.listAndFollow(ctx, notify); err != nil && ctx.Err() == nil && w.opts.OnError != nil {
				w.opts.OnError(err)
			}
			select {
			case <-ctx.Done():
			case <-time.After(w.opts.Interval):
			}
		}
	}()
}

// listAndFollow lists all pods. If that leaves nothing open, it goes on to follow their changes.
func (w *Watcher) listAndFollow(ctx context.Context, notify func(*v1.Pod)) error {
	// What is created from here on is left for later, since the list may predate it.
	w.mu.Lock()
	before := maps.Clone(w.pods)
	w.mu.Unlock()
	pods, mark, err := w.list(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for name, pod := range currentPods(pods, before) {
		errs = append(errs, w.listed(ctx, pod, before[name], notify))
		delete(before, name)
	}
	for name, last := range before {
		errs = append(errs, w.unlisted(ctx, name, last, notify))
	}
	if mark != "" && errors.Join(errs...) == nil {
		return w.follow(ctx, mark, notify)
	}
	return errors.Join(slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, errOutdated) })...)
}

// currentPods returns the listed pod that stands for each name. A list can hold a pod
// that is being deleted beside its namesake, and a host files statuses by name.
func currentPods(pods []*v1.Pod, known map[types.NamespacedName]*watched) map[types.NamespacedName]*v1.Pod {
	chosen := make(map[types.NamespacedName]*v1.Pod, len(pods))
	for _, pod := range pods {
		name := nameOf(pod)
		other := chosen[name]
		if known[name].accepts(pod) && (other == nil || other.DeletionTimestamp != nil || !hasSpec(other)) {
			chosen[name] = pod
		}
	}
	return chosen
}

func hasSpec(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c v1.Container) bool { return c.Image != "" })
}

func (w *Watcher) listed(ctx context.Context, pod *v1.Pod, last *watched, notify func(*v1.Pod)) error {
	next, known := watched{}, last != nil && last.pod.UID == pod.UID
	if known {
		next = *last
	}
	switch {
	case !hasSpec(pod) && known:
		return w.sendAgain(ctx, last)
	case !hasSpec(pod): // The host will update or delete it. Its status means little till then.
	case next.reported && !next.resent && equality.Semantic.DeepEqual(&last.pod.Status, &pod.Status):
	default:
		next.pod, next.reported, next.resent = pod, true, false
		if err := w.replace(nameOf(pod), last, &next); err != nil {
			return err
		}
		notify(pod.DeepCopy())
	}
	return nil
}

// sendAgain tries once, so that one pod holds up no other. The next round tries again.
func (w *Watcher) sendAgain(ctx context.Context, last *watched) error {
	once := *w.conn
	once.retry.Attempts = 1
	call, next := updatePod, *last
	if last.deleted {
		call = deletePod
	}
	if err := once.send(ctx, call, last.pod); err != nil {
		return err
	}
	if last.resent && !last.deleted {
		return podbridge.Errorf(podbridge.ErrUnsupported, "web: the broker still lists %s without its spec; use a Client that does not watch", nameOf(last.pod))
	}
	next.resent = true
	return w.replace(nameOf(last.pod), last, &next)
}

// unlisted ends a pod that the list lacks, once the broker has said by name that it
// is gone: a Failed status can't be taken back.
func (w *Watcher) unlisted(ctx context.Context, name types.NamespacedName, last *watched, notify func(*v1.Pod)) error {
	if last == nil {
		return nil
	}
	if podspec.Terminal(last.pod.Status.Phase) {
		return w.replace(name, last, nil)
	}
	held, err := w.GetPod(ctx, name.Namespace, name.Name)
	if gone := podbridge.KindOf(err) == podbridge.ErrNotFound || err == nil && held.UID != last.pod.UID; !gone {
		return err
	}
	if err := w.replace(name, last, nil); err != nil {
		return err
	}
	pod := last.pod.DeepCopy()
	gone := status.Observation{Outcome: status.Deleted, Reason: "NotFound", Message: "The broker no longer has this pod."}
	pod.Status = status.Compute(pod, gone, time.Now())
	notify(pod)
	return nil
}

// replace sets or, with nil, removes an entry, unless the host has changed it since.
func (w *Watcher) replace(name types.NamespacedName, old, next *watched) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pods[name] != old {
		return errOutdated
	}
	if next == nil {
		delete(w.pods, name)
	} else {
		w.pods[name] = next
	}
	return nil
}

func (w *Watcher) last(name types.NamespacedName) *watched {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pods[name]
}

func (w *Watcher) count() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.pods)
}

func nameOf(pod *v1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}
