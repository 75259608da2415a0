package provider

import (
	"cmp"
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/status"
)

const (
	// firstListWait is how long a question waits for the first list of the back end.
	firstListWait = 30 * time.Second
	// uidAnnotation marks what GetPod returns when the provider can't check the UID itself.
	uidAnnotation = "podbridge/uid"
)

// CreatePod takes charge of the pod and returns at once. Whatever keeps the pod from
// running shows in its status, never in the error, for which virtual-kubelet would
// fail a pod for good. The error is only for a pod that no API server would hand to
// this node.
//
// It adopts a workload that exists already, creates none for a pod that has had one,
// and deletes that of an earlier pod of the same name. While Config.Pods has another UID
// under the name, the call has no effect.
func (p *Provider) CreatePod(_ context.Context, pod *v1.Pod) error {
	id, err := p.identify(pod)
	if err != nil {
		return err
	}
	if id.UID == "" {
		return podbridge.Errorf(podbridge.ErrInvalid, "pod %s: metadata.uid is required, to tell the pod from others of its name", id)
	}
	pod = ownCopy(pod, id)
	outdated := p.outdated(nameOf(id), id.UID)

	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.entryFor(id)
	switch {
	case e.deleted():
	case outdated && !e.claimed():
		e.lister.held = pod
	case p.cfg.Pods == nil && p.hasSuccessor(e, pod):
		p.replace(e)
	default:
		p.accept(e, pod)
	}
	p.reconcile(e)
	return nil
}

// hasSuccessor reports whether the name belongs to a pod that was created after this one.
func (p *Provider) hasSuccessor(e *entry, pod *v1.Pod) bool {
	other := p.current(nameOf(e.id))
	return other != nil && other != e && other.claimed() &&
		!pod.CreationTimestamp.IsZero() && pod.CreationTimestamp.Before(&other.desired.pod.CreationTimestamp)
}

// accept takes the host's pod, or a newer copy of it.
func (p *Provider) accept(e *entry, pod *v1.Pod) {
	e.lister.held = nil
	p.journal.Add(e.id)
	if e.claimed() {
		if !e.observed.created && !e.observed.creating {
			e.reported.status = withImages(*e.reported.status, &pod.Spec)
		}
		e.desired.pod = storePod(pod)
		p.merge(e, pod)
	} else {
		p.promote(e)
		p.claim(e, pod)
	}
	if pod.DeletionTimestamp != nil {
		e.requestDeletion(gracePeriod(pod))
	}
	e.worker.retryNow()
}

// withImages returns the status of a pod that has yet to be created, with the images that
// its containers will get.
func withImages(st v1.PodStatus, spec *v1.PodSpec) *v1.PodStatus {
	images := map[string]string{}
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		images[c.Name] = c.Image
	}
	for _, statuses := range []*[]v1.ContainerStatus{&st.InitContainerStatuses, &st.ContainerStatuses} {
		*statuses = slices.Clone(*statuses)
		for i := range *statuses {
			(*statuses)[i].Image = images[(*statuses)[i].Name]
		}
	}
	return &st
}

// UpdatePod is [Provider.CreatePod] for a pod that may be known. Until the workload is
// created, every change applies. After that, a change that the workload can't follow
// gives an event with [ReasonUpdateNotApplied].
func (p *Provider) UpdatePod(ctx context.Context, pod *v1.Pod) error {
	return p.CreatePod(ctx, pod)
}

// DeletePod starts to delete the pod's workload and returns at once. It needs only the
// namespace, name and UID; without a UID it deletes the pod that has the name. The
// provider tries until the workload is gone, then reports every container as
// terminated. A second call can shorten the grace period.
func (p *Provider) DeletePod(ctx context.Context, pod *v1.Pod) error {
	id, err := p.identify(pod)
	if err != nil {
		return err
	}
	if id.UID == "" {
		e, err := p.find(ctx, id.Namespace, id.Name)
		if err != nil {
			return err
		}
		id = e.id
	}
	pod = ownCopy(pod, id)

	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.entryFor(id)
	e.requestDeletion(gracePeriod(pod))
	switch {
	case !e.claimed() && len(pod.Spec.Containers) == 0:
		p.claim(e, e.placeholderPod())
	case !e.claimed():
		p.claim(e, pod)
	case pod.DeletionTimestamp != nil:
		marked := e.desired.pod.ObjectMeta
		marked.DeletionTimestamp, marked.DeletionGracePeriodSeconds = pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds
		e.desired.pod = e.desired.pod.withMeta(marked)
	}
	p.reconcile(e)
	return nil
}

// GetPod returns the pod as it was given, with its status, until its workload is
// deleted. For a workload that the host has not claimed since a restart, the pod has
// only its identity and the names of its containers. The error is
// podbridge.ErrNotFound only if the back end has been listed.
//
// virtual-kubelet does not compare UIDs, so it would take a re-created pod for the one
// returned here. With Config.Pods, GetPod does not find a pod that has been replaced.
// Without, it adds the annotation "podbridge/uid", so that virtual-kubelet sees a
// difference and calls UpdatePod.
func (p *Provider) GetPod(ctx context.Context, namespace, name string) (*v1.Pod, error) {
	pod, err := p.findPod(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	pod = pod.DeepCopy()
	if p.cfg.Pods == nil {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, uidAnnotation, string(pod.UID))
	}
	return pod, nil
}

// GetPodStatus returns the status of the pod that [Provider.GetPod] finds.
func (p *Provider) GetPodStatus(ctx context.Context, namespace, name string) (*v1.PodStatus, error) {
	pod, err := p.findPod(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	return pod.Status.DeepCopy(), nil
}

// GetPods returns all pods and unclaimed workloads, sorted by namespace and name. It
// waits up to 30 s for the first list of the back end, and fails without one.
func (p *Provider) GetPods(ctx context.Context) ([]*v1.Pod, error) {
	retry.Await(ctx, p.listed, firstListWait)
	var pods []*v1.Pod
	var err error
	p.locked(func() {
		p.hostReady = true
		err = p.health.unlisted()
		if err != nil {
			return
		}
		pods = make([]*v1.Pod, 0, len(p.names))
		for e := range p.entries {
			if e.visible() {
				pods = append(pods, e.podOrPlaceholder())
			}
		}
	})
	for i, pod := range pods {
		pods[i] = pod.DeepCopy()
	}
	slices.SortFunc(pods, func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
	})
	return pods, err
}

func (p *Provider) identify(pod *v1.Pod) (podbridge.Identity, error) {
	if pod == nil || pod.Name == "" {
		return podbridge.Identity{}, podbridge.Errorf(podbridge.ErrInvalid, "the pod has no metadata.name")
	}
	id := podbridge.IdentityOf(p.cfg.Node.Cluster, p.cfg.Node.Name, pod)
	if node := pod.Spec.NodeName; node != "" && node != id.Node {
		return id, podbridge.Errorf(podbridge.ErrInvalid, "pod %s: spec.nodeName is %q, but this node is %q", id, node, id.Node)
	}
	return id, nil
}

// find returns the entry that a name stands for.
func (p *Provider) find(ctx context.Context, namespace, name string) (*entry, error) {
	key := types.NamespacedName{Namespace: cmp.Or(namespace, v1.NamespaceDefault), Name: name}
	var e *entry
	var unlisted error
	lookUp := func() { e, unlisted = p.current(key), p.health.unlisted() }
	p.locked(lookUp)
	if e == nil && unlisted != nil {
		retry.Await(ctx, p.tried, firstListWait)
		p.locked(lookUp)
	}
	switch {
	case e == nil && unlisted != nil:
		return nil, unlisted
	case e == nil || p.outdated(key, e.id.UID):
		return nil, podbridge.Errorf(podbridge.ErrNotFound, "pod %s is not on this node", key)
	}
	return e, nil
}

// findPod returns the provider's own copy of a pod.
func (p *Provider) findPod(ctx context.Context, namespace, name string) (pod *v1.Pod, err error) {
	e, err := p.find(ctx, namespace, name)
	if err == nil {
		p.locked(func() { pod = e.podOrPlaceholder() })
	}
	return pod, err
}

// ownCopy returns a copy to keep. It leaves out the managed fields, which are often
// most of a pod, and which the API server keeps when an update has none.
func ownCopy(pod *v1.Pod, id podbridge.Identity) *v1.Pod {
	lean := *pod
	lean.Namespace, lean.UID, lean.ManagedFields = id.Namespace, id.UID, nil
	own := lean.DeepCopy()
	delete(own.Annotations, uidAnnotation)
	return own
}

func gracePeriod(pod *v1.Pod) *time.Duration {
	if pod.DeletionGracePeriodSeconds == nil {
		return nil
	}
	return ptr.To(podspec.Seconds(*pod.DeletionGracePeriodSeconds))
}

func (e *entry) podOrPlaceholder() *v1.Pod {
	if e.claimed() {
		return e.pod()
	}
	return e.placeholderPod()
}

// placeholderPod returns what the back end alone tells of a pod. It never equals the real
// pod, whose containers have images, so virtual-kubelet follows it with UpdatePod.
func (e *entry) placeholderPod() *v1.Pod {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: e.id.Namespace, Name: e.id.Name, UID: e.id.UID},
		Spec:       v1.PodSpec{NodeName: e.id.Node},
	}
	var seen status.Observation
	if w := e.observed.whole(); w != nil {
		// Without the pod, it is not known which secrets a message may quote.
		seen = mapMessages(w, func(string) string { return "" }).Observation
	}
	for i := range seen.Containers {
		pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: seen.Containers[i].Name})
	}
	pod.Status = status.Compute(pod, seen, time.Now())
	return pod
}

func isPlaceholder(pod *v1.Pod) bool {
	return len(pod.Spec.Containers) == 0 || pod.Spec.Containers[0].Image == ""
}
