package engineclient

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/client"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/clientkit"
)

// What is known of an image is kept in tags on this host, so that it lasts as long as the image.
// No registry has the name.
const recordHost = "podbridge.invalid/"

// pulledBy starts the tags of the images that this node has brought to the engine.
func (c *Client) pulledBy() string {
	_, owner := podbridge.OwnerLabel(c.cfg.Cluster, c.cfg.Node)
	return recordHost + "pulled-by/" + owner + ":"
}

// pulledTag returns the tag that records that this node has pulled an image by a name.
func (c *Client) pulledTag(id, name string) string {
	if named, err := reference.ParseDockerRef(name); err == nil {
		name = named.String()
	}
	sum := sha256.Sum256([]byte(id + " " + name))
	return fmt.Sprintf("%s%x", c.pulledBy(), sum[:16])
}

func (c *Client) hasPulled(tags []string) bool {
	return slices.ContainsFunc(tags, func(tag string) bool { return strings.HasPrefix(tag, c.pulledBy()) })
}

// mayRemove reports whether this node has pulled an image, and nobody has given it another name.
func (c *Client) mayRemove(image image.Summary) bool {
	return c.hasPulled(image.RepoTags) && !slices.ContainsFunc(image.RepoTags, func(tag string) bool {
		return !strings.HasPrefix(tag, recordHost) && !slices.Contains(image.RepoTags, c.pulledTag(image.ID, tag))
	})
}

func (e engine) images(ctx context.Context) ([]image.Summary, error) {
	if e.cfg.hyperSh() {
		return nil, nil
	}
	list, err := call(ctx, e, "list images", func(ctx context.Context, api *client.Client) ([]image.Summary, error) {
		list, err := api.ImageList(ctx, image.ListOptions{All: true})
		if err == nil && list == nil {
			err = errMalformed
		}
		return list, err
	})
	return list, misplaced(err)
}

// tag gives an image a tag that it lacks.
func (e engine) tag(ctx context.Context, image *engineImage, tag string) error {
	if slices.Contains(image.tags, tag) {
		return nil
	}
	return e.run(ctx, "tag image", func(ctx context.Context, api *client.Client) error { return api.ImageTag(ctx, image.id, tag) })
}

// PulledImages implements backend.ImageCollector. It leaves out the sandbox's image, and an image
// that someone has tagged since. Hyper.sh has no tags to keep the record in, and so lists none.
func (c *Client) PulledImages(ctx context.Context) ([]backend.Image, error) {
	e := c.engine()
	all, err := e.images(ctx)
	all = slices.DeleteFunc(all, func(image image.Summary) bool { return !c.mayRemove(image) })
	if len(all) == 0 {
		return nil, err
	}
	containers, err := e.containers(ctx, filters.Args{})
	if err != nil {
		return nil, err
	}
	pulled := make([]backend.Image, len(all))
	for i, image := range all {
		used := slices.ContainsFunc(containers, func(s container.Summary) bool { return s.ImageID == image.ID })
		pulled[i] = backend.Image{ID: image.ID, Bytes: image.Size, InUse: used}
	}
	return pulled, nil
}

// RemoveImage implements backend.ImageCollector.
func (c *Client) RemoveImage(ctx context.Context, id string) error {
	pulled, err := c.PulledImages(ctx)
	i := slices.IndexFunc(pulled, func(image backend.Image) bool { return image.ID == id })
	if i < 0 {
		return err
	} else if pulled[i].InUse {
		return podbridge.Errorf(podbridge.ErrTransient, "the image %s is in use", id)
	}
	// Force takes all tags at once, so that no private image outlives the record of its logins.
	// The engine still refuses if a container runs.
	_, err = once(ctx, c.engine(), "remove image", func(ctx context.Context, api *client.Client) ([]image.DeleteResponse, error) {
		return api.ImageRemove(ctx, id, image.RemoveOptions{Force: true})
	})
	if m := c.machine.Load(); err == nil && m != nil {
		// Until the next survey, the disk would seem as full as before.
		freed := ptr.To(*m)
		freed.disk.Available = min(m.disk.Available+pulled[i].Bytes, m.disk.Capacity)
		c.machine.CompareAndSwap(m, freed)
	}
	return clientkit.IgnoreNotFound(err)
}
