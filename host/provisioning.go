package host

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v13/controller"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

const (
	// labelProvisions is on a node while it makes volumes. The StorageClasses keep their claims to such nodes.
	labelProvisions = plan.Provisioner + "/provisions"

	reasonNotProvisioning = "NotProvisioning"
)

// provisionerRights are those of deploy/storage.yaml.
var provisionerRights = []struct {
	group, resource string
	verbs           []string
}{
	{v1.GroupName, "persistentvolumes", []string{"create", "get", "list", "watch", "patch", "delete"}},
	{v1.GroupName, "persistentvolumeclaims", []string{"get", "list", "watch"}},
	{storagev1.GroupName, "storageclasses", []string{"list", "watch"}},
}

// A new ProvisionController adds the core types to client-go's scheme, which has them already. That
// writes to maps which every running informer reads, and Go ends a process for it.
func init() {
	add := v1.AddToScheme
	v1.AddToScheme = func(s *runtime.Scheme) error {
		if s == scheme.Scheme {
			return nil
		}
		return add(s)
	}
}

// provisioning runs the node's provisioner, once it has the rights.
type provisioning struct {
	provisioner
	event  func(provider.Event)
	logger *slog.Logger

	allowed atomic.Bool
	// told is the latest reason why it does not run.
	told string
}

// newProvisioning returns nil if the back end makes no volumes.
func (p *Provider) newProvisioning(cluster types.UID) *provisioning {
	b, ok := p.backend.(backend.Provisioner)
	if !ok {
		return nil
	}
	node := p.cfg.nodeName()
	return &provisioning{
		provisioner: provisioner{client: p.client, backend: b, cluster: cluster, node: node, hostname: cmp.Or(p.cfg.Labels[v1.LabelHostname], node)},
		event:       p.events.add, logger: p.cfg.Logger,
	}
}

// start returns the work to do for as long as the host leads. It asks for the rights first, so that
// a restart does not take the label off the node.
func (p *provisioning) start(ctx context.Context) (run func() error) {
	if p == nil {
		return func() error { return nil }
	}
	if err := p.backend.CheckProvisioning(); err != nil {
		p.tell(err)
		return func() error { return nil }
	}
	p.askForRights(ctx)
	return func() error {
		for !p.allowed.Load() {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(nodeInterval):
				p.askForRights(ctx)
			}
		}
		p.run(ctx)
		return nil
	}
}

func (p *provisioning) askForRights(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, right := range provisionerRights {
		for _, verb := range right.verbs {
			review := &authorizationv1.SelfSubjectAccessReview{}
			review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Group: right.group, Resource: right.resource, Verb: verb}
			review, err := p.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
			if err != nil {
				p.logger.Warn("asking for the provisioner's rights failed", "error", err)
				return
			}
			if !review.Status.Allowed {
				p.tell(fmt.Errorf("it may not %s %s, which deploy/storage.yaml allows the node that it names", verb, right.resource))
				return
			}
		}
	}
	p.allowed.Store(true)
	p.logger.Info("provisioning volumes", "provisioner", plan.Provisioner)
}

// tell gives no warning, since many nodes need no claims.
func (p *provisioning) tell(why error) {
	if message := "This node makes no volumes for claims: " + why.Error() + "."; message != p.told {
		p.told = message
		p.logger.Info(reasonNotProvisioning, "message", message)
		p.event(provider.Event{Type: v1.EventTypeNormal, Reason: reasonNotProvisioning, Message: message})
	}
}

// run returns when ctx has ended and no call on the back end is under way.
func (p *provisioning) run(ctx context.Context) {
	backOff := func() workqueue.TypedRateLimiter[string] {
		return workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, 5*time.Minute)
	}
	volumes := coreinformers.NewFilteredPersistentVolumeInformer(p.client, controller.DefaultResyncPeriod, nil, func(opts *metav1.ListOptions) {
		opts.LabelSelector = labelVolumeNode + "=" + p.node
	})
	c := controller.NewProvisionController(ctx, p.client, plan.Provisioner, &p.provisioner,
		controller.LeaderElection(false), controller.VolumesInformer(volumes), controller.AddFinalizer(true),
		controller.RateLimiter(backOff()), controller.FailedProvisionThreshold(0), controller.FailedDeleteThreshold(0),
		// By default the controller deletes the data after failing to create its PersistentVolume, which may exist all the same.
		controller.CreateProvisionedPVLimiter(backOff()))
	var workers sync.WaitGroup
	c.ControllerWaitGroup(&workers)
	workers.Go(func() { volumes.RunWithContext(ctx) })
	c.Run(ctx)
	workers.Wait()
}

// label adds labelProvisions to a node that makes volumes.
func (p *provisioning) label(node *v1.Node) {
	if p != nil && p.allowed.Load() {
		metav1.SetMetaDataLabel(&node.ObjectMeta, labelProvisions, "true")
	}
}
