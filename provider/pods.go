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

	p.mu.Lock()
	defer p.mu.Unlock()
	outdated := p.outdated(nameOf(id), id.UID)
	e := p.entryFor(id)
	switch holder, born := p.holder(e.name), &pod.CreationTimestamp; {
	case e.deleted():
	case outdated && !e.Claimed():
		e.Held = pod
	case p.cfg.Pods == nil && holder != nil && holder != e && !born.IsZero() && born.Before(&holder.Object.CreationTimestamp):
		// The call is a late one, for a pod that has been replaced.
		p.replace(e)
	default:
		p.accept(e, pod)
	}
	p.sync(e)
	return nil
}

// accept takes the host's pod, or a newer copy of it, and deletes the others of its name.
func (p *Provider) accept(e *entry, pod *v1.Pod) {
	e.Held = nil
	p.journal.Add(e.ID)
	if e.Claimed() {
		e.merge(pod)
		e.wakeJobs(false)
	} else {
		e.Claim(pod, time.Now())
		for _, other := range slices.Clone(p.names[e.name]) {
			if other != e {
				p.replace(other)
			}
		}
	}
	if pod.DeletionTimestamp != nil {
		e.Delete(gracePeriod(pod))
	}
}

// UpdatePod is [Provider.CreatePod] for a pod that may be known. Until the workload is
// created, every change applies. After that, a change that the workload can't follow
// gives an event with [ReasonUpdateNotApplied]. A pod that waits is tried again at once, even
// if it has not changed.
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
	p.mu.Lock()
	defer p.mu.Unlock()
	if id.UID == "" {
		named, err := p.find(ctx, id.Namespace, id.Name)
		if err != nil {
			return err
		}
		id = named.ID
	}
	pod = ownCopy(pod, id)
	e := p.entryFor(id)
	e.Delete(gracePeriod(pod))
	switch now := time.Now(); {
	case !e.Claimed() && len(pod.Spec.Containers) == 0:
		e.Claim(e.Placeholder(now), now)
	case !e.Claimed():
		e.Claim(pod, now)
	case pod.DeletionTimestamp != nil:
		marked := *e.Object
		marked.DeletionTimestamp, marked.DeletionGracePeriodSeconds = pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds
		e.Object = &marked
	}
	p.sync(e)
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
	p.mu.Lock()
	defer p.mu.Unlock()
	e, err := p.find(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	pod := e.pod().DeepCopy()
	if p.cfg.Pods == nil {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, uidAnnotation, string(pod.UID))
	}
	return pod, nil
}

// GetPodStatus returns the status of the pod that [Provider.GetPod] finds.
func (p *Provider) GetPodStatus(ctx context.Context, namespace, name string) (*v1.PodStatus, error) {
	pod, err := p.GetPod(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	return &pod.Status, nil
}

// GetPods returns all pods and unclaimed workloads, sorted by namespace and name. It leaves
// out a workload without this cluster's stamp until its pod is given. It waits up to 30 s for the
// first list of the back end, and fails without one.
func (p *Provider) GetPods(ctx context.Context) ([]*v1.Pod, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.await(ctx, p.listed, firstListWait)
	if p.hostReady = true; !p.node.Listed {
		return nil, p.health.unlisted()
	}
	pods := make([]*v1.Pod, 0, len(p.names))
	for _, e := range p.entries() {
		if e.Visible() {
			pods = append(pods, e.pod().DeepCopy())
		}
	}
	slices.SortFunc(pods, func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
	})
	return pods, nil
}

func (p *Provider) identify(pod *v1.Pod) (podbridge.Identity, error) {
	if pod == nil || pod.Name == "" {
		return podbridge.Identity{}, podbridge.Errorf(podbridge.ErrInvalid, "the pod has no metadata.name")
	}
	id := podbridge.IdentityOf(p.cfg.Node.Cluster, p.cfg.Node.Name, pod)
	id.ClusterUID = p.cfg.Node.ClusterUID
	if node := pod.Spec.NodeName; node != "" && node != id.Node {
		return id, podbridge.Errorf(podbridge.ErrInvalid, "pod %s: spec.nodeName is %q, but this node is %q", id, node, id.Node)
	}
	return id, nil
}

// find returns the entry that a name stands for.
func (p *Provider) find(ctx context.Context, namespace, name string) (*entry, error) {
	key := types.NamespacedName{Namespace: cmp.Or(namespace, v1.NamespaceDefault), Name: name}
	if !p.node.Listed && p.current(key) == nil {
		p.await(ctx, p.tried, firstListWait)
	}
	switch e := p.current(key); {
	case e == nil && !p.node.Listed:
		return nil, p.health.unlisted()
	case e == nil || p.outdated(key, e.ID.UID):
		return nil, podbridge.Errorf(podbridge.ErrNotFound, "pod %s is not on this node", key)
	default:
		return e, nil
	}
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
