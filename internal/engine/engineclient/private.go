package engineclient

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/clientkit"
)

// A pull with credentials leaves a tag in this repository.
const loginRepository = recordHost + "pulled-with"

// Until that tag is there, an empty volume with these labels tells of the pull. A kubelet calls
// that an intent.
const (
	intentOwner = "podbridge.pull-by"
	intentImage = "podbridge.pull-of"
	// intentHad is the ID that the image's name stood for before the pull, if any.
	intentHad = "podbridge.pull-had"
)

// loginTag returns the tag that records a pull with a credential. Nil stands for none.
func (image *engineImage) loginTag(login *docker.Credential) string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q", image.id)
	if login != nil {
		fmt.Fprintf(sum, " %q %q", login.Username.Reveal(), login.Password.Reveal())
	}
	return fmt.Sprintf("%s:%x", loginRepository, sum.Sum(nil)[:16])
}

func (image *engineImage) private() bool {
	return slices.ContainsFunc(image.tags, func(tag string) bool { return strings.HasPrefix(tag, loginRepository+":") })
}

// mayUse is a kubelet's rule: an image that was pulled with credentials is only for pods that have
// the same ones. Any other pod must show that it can pull the image too. Hyper.sh has no tags to
// keep that record in, so there every pod must.
func (e engine) mayUse(ctx context.Context, image *engineImage, c *docker.Container) (bool, error) {
	if e.cfg.hyperSh() {
		return len(image.repositories) == 0, nil
	}
	// This node's own tag comes after the login's, so an image that has it lacks no record.
	if !image.private() && !e.hasPulled(image.tags) {
		if pending, err := e.awaitsRecord(ctx, image); err != nil || pending {
			return false, err
		}
		// An intent may have given way to its tag since the image was inspected.
		again, err := e.inspectImage(ctx, c.Create.Image)
		if err != nil || again.id != image.id {
			return false, clientkit.IgnoreNotFound(err)
		}
		image = again
	}
	recorded := func(login docker.Credential) bool { return slices.Contains(image.tags, image.loginTag(&login)) }
	return !image.private() || slices.Contains(image.tags, image.loginTag(nil)) || slices.ContainsFunc(c.Credentials, recorded), nil
}

// awaitsRecord reports whether a pull with credentials may have brought the image. It settles the
// intents that this node has left behind, as when its host died.
func (e engine) awaitsRecord(ctx context.Context, image *engineImage) (pending bool, _ error) {
	intents, err := e.volumes(ctx, filters.NewArgs(filters.Arg("label", intentOwner)))
	for _, intent := range intents {
		named, malformed := reference.ParseNormalizedNamed(intent.Labels[intentImage])
		if malformed != nil {
			continue
		}
		pending = pending || intent.Labels[intentHad] != image.id && slices.Contains(image.repositories, named.Name())
		if _, underWay := e.pulling.Load(intent.Name); !underWay && intent.Labels[intentOwner] == e.pulledBy() {
			_ = e.settle(ctx, intent.Name, intent.Labels) // Until it goes, it guards its image.
		}
	}
	return pending, err
}

// intend tells of a pull with credentials. The function that it returns is for the pull's end.
func (e engine) intend(ctx context.Context, name string) (end func(), _ error) {
	intent, labels := "podbridge-pull-"+strings.ToLower(rand.Text()), map[string]string{intentOwner: e.pulledBy(), intentImage: name}
	if had, err := e.inspectImage(ctx, name); err == nil {
		labels[intentHad] = had.id
	} else if clientkit.IgnoreNotFound(err) != nil {
		return func() {}, err
	}
	e.pulling.Store(intent, nil)
	end = func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
		defer cancel()
		_ = e.settle(ctx, intent, labels) // Until it goes, it guards its image.
		e.pulling.Delete(intent)
	}
	return end, e.run(ctx, "record a pull", func(ctx context.Context, api *client.Client) error {
		_, err := api.VolumeCreate(ctx, volume.CreateOptions{Name: intent, Labels: labels})
		return err
	})
}

// settle removes an intent. If its pull has left an image without a record, that gets one which
// no credentials match.
func (e engine) settle(ctx context.Context, intent string, labels map[string]string) error {
	image, err := e.inspectImage(ctx, labels[intentImage])
	if err == nil && image.id != labels[intentHad] && !image.private() {
		err = e.tag(ctx, image, loginRepository+":unknown-"+strings.TrimPrefix(image.id, "sha256:"))
	}
	if clientkit.IgnoreNotFound(err) != nil {
		return err
	}
	return e.removeVolume(ctx, intent)
}
