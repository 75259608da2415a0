package host

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	vknode "github.com/virtual-kubelet/virtual-kubelet/node"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/podbridge/podbridge"
)

const (
	// workers is how many pods each queue works on at once.
	workers = 32
	// maxRetryDelay is the longest pause between two tries for one pod.
	maxRetryDelay = 5 * time.Second
)

// errStillRunning has a pod looked at again, and is no failure.
var errStillRunning = errors.New("the pod has not stopped yet")

// A podController hands the node's pods to a provider, writes their statuses, and removes a
// deleted pod's object once it has stopped. It stands in for virtual-kubelet's controller,
// which removes the object when the grace period ends, and takes a pod for its namesake.
type podController struct {
	caches   *caches
	provider lifecycle
	// remote says that the provider is a web broker.
	remote bool
	// admit, if set, returns an error for a pod that must not start.
	admit func(context.Context, *v1.Pod) error
	// prepare, if set, gives the pod to hand over in place of the cluster's.
	prepare func(context.Context, *v1.Pod) (*v1.Pod, error)
	// filter, if set, says which pods to work on.
	filter vknode.PodEventFilterFunc
	lease  func() error
	warn   func(pod *v1.Pod, reason, message string)
	logger *slog.Logger

	// Calls of the provider and of the API server have a queue each, so that neither waits for the other.
	toProvider, toCluster podQueue

	mu   sync.Mutex
	pods map[cache.ObjectName]*podState
}

type podQueue = workqueue.TypedRateLimitingInterface[cache.ObjectName]

// podState is what the controller remembers of the pods of one name.
type podState struct {
	// given is the cluster's pod as it was last handed over.
	given *v1.Pod
	// departed holds pods whose objects are gone, until the provider has been told.
	departed []*v1.Pod
	// reported holds the provider's latest status, until it is written.
	reported *podStatus
	// stopped is the pod of which the provider has confirmed that nothing runs, and removed the
	// one whose deletion has been ended since.
	stopped, removed types.UID
}

func newPodQueue() podQueue {
	return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](5*time.Millisecond, maxRetryDelay))
}

// run works until ctx ends. The caches must be full.
func (c *podController) run(ctx context.Context) error {
	c.pods, c.toProvider, c.toCluster = map[cache.ObjectName]*podState{}, newPodQueue(), newPodQueue()
	var group sync.WaitGroup
	defer group.Wait()
	defer c.toProvider.ShutDown()
	defer c.toCluster.ShutDown()

	c.provider.NotifyPods(ctx, c.report)
	changed := func(pod *v1.Pod) { c.enqueue(cache.MetaObjectToName(pod)) }
	if _, err := c.caches.pods.Informer().AddEventHandler(podEvents(changed, c.depart)); err != nil {
		return err
	}
	for range workers {
		group.Go(func() { c.work(ctx, c.toProvider, c.syncProvider) })
		group.Go(func() { c.work(ctx, c.toCluster, c.syncCluster) })
	}
	group.Go(func() { _ = wait.PollUntilContextCancel(ctx, maxRetryDelay, true, c.findOrphans) }) // It fails only as ctx ends.
	<-ctx.Done()
	return nil
}

func (c *podController) enqueue(name cache.ObjectName) {
	c.toProvider.Add(name)
	c.toCluster.Add(name)
}

// depart notes a pod whose object is gone.
func (c *podController) depart(pod *v1.Pod) {
	name := cache.MetaObjectToName(pod)
	c.update(name, func(s *podState) { s.departed = append(s.departed, pod) })
	c.enqueue(name)
}

// report takes a status from the provider.
func (c *podController) report(pod *v1.Pod) {
	name := cache.MetaObjectToName(pod)
	// A broker that goes by names may leave the UID out.
	if current := c.caches.pod(name); current != nil && (pod.UID == current.UID || pod.UID == "") {
		c.setStatus(current, pod.Status)
		if finished(pod) {
			c.toProvider.Add(name)
		}
	}
}

// update changes a name's state, and returns a copy of it.
func (c *podController) update(name cache.ObjectName, change func(*podState)) podState {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.pods[name]
	if s == nil {
		s = &podState{}
		c.pods[name] = s
	}
	change(s)
	if len(s.departed) == 0 && s.given == nil && c.caches.pod(name) == nil {
		delete(c.pods, name)
	}
	return *s
}

func (c *podController) state(name cache.ObjectName) podState {
	return c.update(name, func(*podState) {})
}

// work tries each name until it succeeds, and does nothing while the Lease is in doubt.
func (c *podController) work(ctx context.Context, queue podQueue, sync func(context.Context, cache.ObjectName) error) {
	for {
		name, ended := queue.Get()
		if ended || ctx.Err() != nil {
			return
		}
		err := c.lease()
		if err == nil {
			err = sync(ctx, name)
			if err != nil && !errors.Is(err, errStillRunning) && ctx.Err() == nil {
				c.logger.Warn("syncing a pod failed", "pod", name, "error", err)
			}
		}
		if err == nil {
			queue.Forget(name)
		} else {
			queue.AddRateLimited(name)
		}
		queue.Done(name)
	}
}

// findOrphans has the pods deleted whose objects went while no process was at work.
func (c *podController) findOrphans(ctx context.Context) (done bool, _ error) {
	pods, err := c.provider.GetPods(ctx)
	if err != nil {
		if ctx.Err() == nil {
			c.logger.Warn("listing the provider's pods failed", "error", err)
		}
		return false, nil
	}
	for _, pod := range pods {
		if c.caches.pod(cache.MetaObjectToName(pod)) == nil {
			c.depart(pod)
		}
	}
	return true, nil
}

// syncProvider tells the provider what became of a name's pods, the earlier ones first.
func (c *podController) syncProvider(ctx context.Context, name cache.ObjectName) error {
	s := c.state(name)
	pod := c.caches.pod(name)
	// A broker that goes by names would take a late deletion for that of the namesake.
	succeeded := c.remote && pod != nil && s.given != nil && s.given.UID == pod.UID
	for _, gone := range s.departed {
		if !succeeded && (gone.UID == "" || gone.UID != s.stopped) {
			if err := c.deletePod(ctx, gone); err != nil {
				return err
			}
		}
		c.update(name, func(s *podState) {
			if s.departed = s.departed[1:]; s.given != nil && s.given.UID == gone.UID {
				s.given = nil
			}
		})
	}
	switch {
	case pod == nil || pod.UID == s.stopped || c.filter != nil && !c.filter(ctx, pod):
		return nil
	case pod.DeletionTimestamp != nil:
		return c.stop(ctx, pod, s.given)
	case finished(pod) || s.given != nil && sameWish(s.given, pod):
		// Keeping the cache's own copy lets the earlier one be freed.
	default:
		if err := c.handOver(ctx, pod, s.given); err != nil {
			return err
		}
	}
	c.setGiven(pod)
	return nil
}

// setGiven notes that the provider has the pod. One that has departed meanwhile is in the
// list of those, or soon will be, and is forgotten from there.
func (c *podController) setGiven(pod *v1.Pod) {
	c.update(cache.MetaObjectToName(pod), func(s *podState) { s.given = pod })
}

// handOver creates or updates a pod. What was given before may be nil, or a namesake.
func (c *podController) handOver(ctx context.Context, pod, given *v1.Pod) error {
	held := given
	if given == nil || given.UID != pod.UID {
		// A provider that can't answer gets a create, which starts nothing twice.
		held, _ = c.provider.GetPod(ctx, pod.Namespace, pod.Name)
	}
	if held != nil && held.UID != pod.UID && (held.UID != "" || given != nil) {
		if err := c.deletePod(ctx, held); err != nil {
			return err
		}
		held = nil
	}
	send, reason := c.provider.UpdatePod, "ProviderUpdateFailed"
	if held == nil {
		send, reason = c.provider.CreatePod, "ProviderCreateFailed"
	}
	prepared, err := pod.DeepCopy(), error(nil)
	if c.admit != nil && held == nil && pod.Status.Phase != v1.PodRunning {
		err = c.admit(ctx, pod)
	}
	if err == nil && c.prepare != nil {
		prepared, err = c.prepare(ctx, prepared)
	}
	if err == nil && (held == nil || held == given || !sameWish(held, prepared)) {
		err = send(ctx, prepared)
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	c.warn(pod, reason, err.Error())
	if held == nil && pod.Status.Phase == v1.PodPending {
		c.reportNotCreated(pod, err)
	}
	if held != nil && podbridge.KindOf(err) == podbridge.ErrUnsupported {
		return nil // A broker without updates would say so at each try.
	}
	return err
}

// reportNotCreated says why a pod waits. It fails the pod only after a refusal: after any
// other error the provider may have started it.
func (c *podController) reportNotCreated(pod *v1.Pod, err error) {
	failed := pod.DeepCopy()
	failed.Status.Reason, failed.Status.Message = "ProviderFailed", err.Error()
	if podbridge.KindOf(err) == podbridge.ErrRefused && pod.Spec.RestartPolicy == v1.RestartPolicyNever {
		failed.Status.Phase = v1.PodFailed
	}
	if !equality.Semantic.DeepEqual(&failed.Status, &pod.Status) {
		c.setStatus(pod, failed.Status)
	}
}

// sameWish reports whether two copies of a pod ask the same of a provider.
func sameWish(a, b *v1.Pod) bool {
	return a == b || a.UID == b.UID && maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		equality.Semantic.DeepEqual(a.DeletionGracePeriodSeconds, b.DeletionGracePeriodSeconds) &&
		equality.Semantic.DeepEqual(&a.Spec, &b.Spec)
}

func finished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}
