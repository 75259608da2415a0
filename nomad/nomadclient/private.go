package nomadclient

import (
	"context"
	"slices"

	"github.com/distribution/reference"
	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

// The docker driver runs any image that its machine has. A kubelet lets a pod run one that was
// pulled with a login only if the pod has that login, or can pull the image itself. So Variables
// record which namespaces have had a login for each repository. A namespace stands for its
// logins, since any of its pods can name them.

// mustPull records a task's login, and reports whether a machine may have its image by another's.
func (c *Client) mustPull(ctx context.Context, id podbridge.Identity, task *api.Task) (bool, error) {
	image, _ := task.Config["image"].(string)
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil || reference.FamiliarName(named) == "sha256" {
		return true, nil //nolint:nilerr // Docker may take it for an image's ID, or the driver for another name.
	}
	prefix, own := podjob.ImageUsersPath(named.Name()), ""
	if loginRegistry(task) != "" {
		own = prefix + podjob.Digest(id.Cluster+"/"+string(id.ClusterUID)+"/"+id.Namespace)
		record := &api.Variable{Path: own, Items: map[string]string{"repository": named.Name(), "namespace": id.Namespace}}
		if err := c.api.run(ctx, putVariable(record, nil)); err != nil {
			return false, err
		}
	}
	users, err := c.variables(ctx, prefix)
	return slices.ContainsFunc(users, func(user *api.VariableMetadata) bool { return user.Path != own }), err
}
