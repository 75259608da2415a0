package faultrun

import (
	"context"
	"net/http"
	"reflect"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

// A host is one process: a provider, its client, and the calls that virtual-kubelet
// would make.
type host struct {
	ctx      context.Context
	cancel   context.CancelFunc
	done     chan struct{}
	client   *http.Client
	provider *provider.Provider
	api      *apiServer
	audit    *audit
}

func (r *run) connect(client *http.Client) (backend.Backend, error) {
	return r.Connect(Link{
		URL: r.proxy.URL, HTTP: client, Cluster: Cluster, Node: Node,
		Retry: backend.RetryPolicy{Attempts: 4, MinDelay: 2 * time.Millisecond, MaxDelay: 50 * time.Millisecond, Timeout: 10 * time.Second},
	})
}

func (r *run) startHost(ctx context.Context) (*host, error) {
	h := &host{done: make(chan struct{}), client: r.proxy.Client(), api: r.api, audit: r.audit}
	client, err := r.connect(h.client)
	if err != nil {
		return nil, err
	}
	secret := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: secretName}, Data: map[string][]byte{secretName: []byte(podSecret)}}
	h.provider, err = provider.New(r.audited(client), provider.Config{
		Policy: r.Policy, Node: plan.Node{ClusterUID: stamp},
		Source: provider.StaticSource(plan.Sources{Secrets: []*v1.Secret{secret}}), Pods: r.api.lister,
		OnEvent:      func(e provider.Event) { r.audit.checkText("an event", e.Message) },
		PollInterval: 50 * time.Millisecond, BackOff: 100 * time.Millisecond, SettleTime: time.Second, StartTimeout: -1, Workers: 16,
	})
	if err != nil {
		return nil, err
	}
	h.ctx, h.cancel = context.WithCancel(ctx)
	r.killer.aim(func() {
		r.proxy.Cut()
		h.cancel()
	})
	if r.killer.count() > 0 && r.rand.IntN(4) == 0 {
		r.killer.arm(1 + r.rand.IntN(12))
	}
	h.provider.NotifyPods(h.ctx, h.notified)
	go func() {
		defer close(h.done)
		r.audit.noteError("Run", h.provider.Run(h.ctx))
	}()
	r.api.rewatch()
	h.deleteDangling()
	return h, nil
}

func (h *host) alive() bool { return h.ctx.Err() == nil }

// stop reports whether the provider ended in time.
func (h *host) stop(patience time.Duration) bool {
	h.cancel()
	defer h.client.CloseIdleConnections()
	select {
	case <-h.done:
		return true
	case <-time.After(patience):
		return false
	}
}

func (h *host) notified(pod *v1.Pod) {
	h.audit.checkStatus(pod)
	if h.alive() {
		h.api.updateStatus(pod)
	}
}

// deleteDangling is tried once, as in virtual-kubelet.
func (h *host) deleteDangling() {
	pods, err := h.provider.GetPods(h.ctx)
	h.audit.noteError("GetPods", err)
	for _, pod := range pods {
		if h.api.get(pod.Name) == nil {
			h.audit.noteError("DeletePod", h.provider.DeletePod(h.ctx, pod))
		}
	}
}

func (h *host) sync() {
	for _, name := range h.api.takeDirty() {
		if err := h.syncPod(name); err != nil && podbridge.KindOf(err) != podbridge.ErrNotFound {
			h.audit.noteError("syncing "+name, err)
			h.api.requeue(name)
		}
	}
}

// syncPod does as virtual-kubelet does. It never compares UIDs, and ignores GetPod's
// error before a create.
func (h *host) syncPod(name string) error {
	pod := h.api.get(name)
	known, err := h.provider.GetPod(h.ctx, namespace, name)
	switch {
	case pod == nil && err != nil:
		return err
	case pod == nil:
		return h.provider.DeletePod(h.ctx, known)
	case pod.DeletionTimestamp != nil:
		return h.provider.DeletePod(h.ctx, pod)
	case podspec.Terminal(pod.Status.Phase):
		return nil
	case known == nil:
		err = h.provider.CreatePod(h.ctx, pod)
	case !reflect.DeepEqual(known.Spec, pod.Spec):
		err = h.provider.UpdatePod(h.ctx, pod)
	default:
		return nil
	}
	if err != nil {
		h.audit.problem("virtual-kubelet would fail pod %s for good: %v", name, err)
	}
	return nil
}

// A killer ends the host at a step of the proxy: just before a request is served, or
// just after.
type killer struct {
	mu    sync.Mutex
	kill  func()
	steps int
	kills int
}

func (k *killer) aim(kill func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.kill = kill
}

// arm sets the kill that many steps ahead, unless one is set.
func (k *killer) arm(steps int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.steps == 0 {
		k.steps = steps
	}
}

func (k *killer) disarm() { k.aim(nil) }

func (k *killer) step() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.kill == nil || k.steps == 0 {
		return
	}
	k.steps--
	if k.steps == 0 {
		k.kill()
		k.kill = nil
		k.kills++
	}
}

func (k *killer) count() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.kills
}
