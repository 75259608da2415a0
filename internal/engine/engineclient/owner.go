package engineclient

import (
	"context"
	"slices"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/volume"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
)

func (c *Client) identify(labels map[string]string) (podbridge.Identity, bool) {
	id, ok := podbridge.IdentityFromLabels(labels)
	return id, ok && c.owns(id)
}

func isAnchor(s container.Summary) bool { return s.Labels[layout.Members] != "" }

// identityOf returns the identity of a pod that has containers. Its stamp is the anchor's.
func identityOf(summaries []container.Summary) podbridge.Identity {
	id, _ := podbridge.IdentityFromLabels(summaries[max(0, slices.IndexFunc(summaries, isAnchor))].Labels)
	return id
}

// containersOf lists a pod's containers. Those of another node, or of another cluster with our name, are not the pod's.
func (e engine) containersOf(ctx context.Context, id podbridge.Identity) ([]container.Summary, error) {
	if !e.owns(id) {
		return nil, nil
	}
	summaries, err := e.containers(ctx, ofPod(id))
	if err != nil || len(summaries) == 0 || !clientkit.SameCluster(id, identityOf(summaries)) {
		return nil, err
	}
	return summaries, nil
}

// volumesOf is containersOf for volumes.
func (e engine) volumesOf(ctx context.Context, id podbridge.Identity) ([]*volume.Volume, error) {
	if !e.owns(id) {
		return nil, nil
	}
	volumes, err := e.volumes(ctx, ofPod(id))
	return slices.DeleteFunc(volumes, func(v *volume.Volume) bool { return !volumeFor(id, v) }), err
}

func volumeFor(id podbridge.Identity, v *volume.Volume) bool {
	stored, ok := podbridge.IdentityFromLabels(v.Labels)
	return ok && clientkit.SameCluster(id, stored)
}
