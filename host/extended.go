package host

import (
	"context"
	"encoding/json"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/provider"
)

var _ provider.NodeSource = (*Source)(nil)

// Allocatable asks the API server what the node has for pods. It makes the source a
// provider.NodeSource.
func (s *Source) Allocatable(ctx context.Context) (v1.ResourceList, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	node, err := s.client.CoreV1().Nodes().Get(ctx, s.caches.node, metav1.GetOptions{})
	if err != nil {
		return nil, unlessNotFound(err)
	}
	return node.Status.Allocatable, nil
}

// allocateExtended makes allocatable what others have added to the node's capacity, and takes
// away what they have removed, as a kubelet does. It leaves alone the resources in ours.
//
// virtual-kubelet's heartbeat keeps what it has not written. It is not given these amounts,
// since it would write them again after they have changed.
func (p *Provider) allocateExtended(ctx context.Context, ours v1.ResourceList) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	nodes := p.client.CoreV1().Nodes()
	node, err := nodes.Get(ctx, p.cfg.nodeName(), metav1.GetOptions{})
	if err != nil {
		return unlessNotFound(err)
	}
	changes := map[v1.ResourceName]*resource.Quantity{}
	for name := range node.Status.Allocatable {
		changes[name] = nil
	}
	for name, amount := range node.Status.Capacity {
		changes[name] = &amount
		if allocatable, ok := node.Status.Allocatable[name]; ok && allocatable.Equal(amount) {
			delete(changes, name)
		}
	}
	for name := range ours {
		delete(changes, name)
	}
	if len(changes) == 0 {
		return nil
	}
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"resourceVersion": node.ResourceVersion},
		"status":   map[string]any{"allocatable": changes},
	})
	if err == nil {
		_, err = nodes.PatchStatus(ctx, node.Name, patch)
	}
	return err
}

func unlessNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
