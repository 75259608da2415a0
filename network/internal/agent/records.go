//go:build linux

package agent

import (
	"context"
	"encoding/hex"
	"net/netip"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/podbridge/podbridge/internal/podnet"
)

const (
	byWriter = "writer"
	// maxProblem is the limit that the resource's definition sets.
	maxProblem = 1024
)

var peerResource = schema.GroupVersionResource{Group: podnet.Group, Version: podnet.Version, Resource: podnet.Resource}

// records holds the cluster's Peers.
type records struct {
	client dynamic.ResourceInterface
	cache  cache.Indexer
}

// writer tells apart the agents that write Peers. One that gets a new key is still the same.
func writer(p *podnet.Peer) string {
	if p.Spec.Node != "" {
		return p.Spec.Node
	}
	return p.Spec.Range
}

// watchRecords tells peers of each change to a Peer until ctx ends. It returns once it has told of all.
func watchRecords(ctx context.Context, client dynamic.Interface, peers *peers) (*records, error) {
	informer := dynamicinformer.NewFilteredDynamicInformer(client, peerResource, podnet.Namespace, 0, cache.Indexers{
		byWriter: func(object any) ([]string, error) { return []string{writer(object.(*podnet.Peer))}, nil },
	}, nil).Informer()
	if err := informer.SetTransform(toPeer); err != nil {
		return nil, err
	}
	handler, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(added any) { peers.change(nil, added.(*podnet.Peer)) },
		UpdateFunc: func(before, after any) { peers.change(before.(*podnet.Peer), after.(*podnet.Peer)) },
		DeleteFunc: func(deleted any) {
			if tombstone, ok := deleted.(cache.DeletedFinalStateUnknown); ok {
				deleted = tombstone.Obj
			}
			peers.change(deleted.(*podnet.Peer), nil)
		},
	})
	if err != nil {
		return nil, err
	}
	go informer.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), handler.HasSynced) {
		return nil, ctx.Err()
	}
	return &records{client.Resource(peerResource).Namespace(podnet.Namespace), informer.GetIndexer()}, nil
}

func toPeer(object any) (any, error) {
	fields, ok := object.(*unstructured.Unstructured)
	if !ok {
		return object, nil
	}
	fields.SetManagedFields(nil)
	peer := &podnet.Peer{}
	return peer, runtime.DefaultUnstructuredConverter.FromUnstructured(fields.Object, peer)
}

// record returns the agent's own Peer.
func (a *agent) record(endpoint netip.AddrPort, problem error) *podnet.Peer {
	key := a.key.PublicKey()
	p := &podnet.Peer{
		TypeMeta:   metav1.TypeMeta{APIVersion: peerResource.GroupVersion().String(), Kind: podnet.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: podnet.Namespace, Name: hex.EncodeToString(key[:])},
		Spec:       podnet.PeerSpec{Machine: a.Machine, Range: a.Range.String()},
		Status:     podnet.PeerStatus{Ready: problem == nil},
	}
	if endpoint.IsValid() {
		p.Spec.Endpoint = endpoint.String()
	}
	if problem != nil {
		text := problem.Error()
		p.Status.Problem = strings.ToValidUTF8(text[:min(len(text), maxProblem)], "")
	}
	if !a.OnMachine() {
		p.Spec.Node = a.Config.Node
		if node := a.Cluster.Node(); node != nil {
			// The Peer goes when its node does.
			p.OwnerReferences = []metav1.OwnerReference{{APIVersion: v1.SchemeGroupVersion.String(), Kind: "Node", Name: node.Name, UID: node.UID}}
		}
	}
	return p
}

// publish makes want the only Peer of its writer. It makes no request if that is so already.
func (r *records) publish(ctx context.Context, want *podnet.Peer) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	own, err := r.cache.ByIndex(byWriter, writer(want))
	if err != nil {
		return err
	}
	var have *podnet.Peer
	for _, object := range own {
		if p := object.(*podnet.Peer); p.Name == want.Name {
			have = p
		} else if err := r.client.Delete(ctx, p.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	if have != nil && have.Spec == want.Spec && have.Status == want.Status {
		return nil
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(want)
	if err != nil {
		return err
	}
	object := &unstructured.Unstructured{Object: fields}
	if have == nil {
		_, err = r.client.Create(ctx, object, metav1.CreateOptions{})
		return err
	}
	object.SetResourceVersion(have.ResourceVersion)
	_, err = r.client.Update(ctx, object, metav1.UpdateOptions{})
	return err
}
