package engineclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/client"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/retry"
)

// pullStall is how long a pull may go without a word from the engine.
const pullStall = 5 * time.Minute

// An engineImage is what the engine says of an image that it has.
type engineImage struct {
	user string
	// id is the engine's. Name is the one by digest, as a kubelet reports it, or else the id.
	id, name string
	// repositories are those that it was pulled from. One that was built or loaded on the engine has none.
	repositories []string
	tags         []string
}

func tellPull(ctx context.Context, c *docker.Container, step backend.Pull) {
	step.Container, step.Image = c.Create.Labels[layout.Container], c.Create.Labels[layout.Image]
	backend.TraceOf(ctx).OnPull(step)
}

// pullError tells of a failure, unless that is the engine's own trouble.
func pullError(ctx context.Context, c *docker.Container, err error) error {
	if reason := retry.Details(err).Reason; reason != "" && reason != backend.ReasonThrottled {
		tellPull(ctx, c, backend.Pull{Stage: backend.PullFailed, Message: err.Error()})
	}
	return err
}

// localImage returns the container's image, or nil if it must be pulled.
func (e engine) localImage(ctx context.Context, c *docker.Container) (*engineImage, error) {
	name := c.Create.Image
	if _, err := reference.ParseNormalizedNamed(name); err != nil {
		return nil, pullError(ctx, c, clientkit.Because("InvalidImageName", podbridge.ErrInvalid, "image %q: %w", name, err))
	}
	if c.PullPolicy == v1.PullAlways {
		return nil, nil
	}
	usable := false
	image, err := e.inspectImage(ctx, name)
	if err == nil {
		usable, err = e.mayUse(ctx, image, c)
	}
	switch {
	case clientkit.IgnoreNotFound(err) != nil:
		return nil, err
	case usable:
		tellPull(ctx, c, backend.Pull{Stage: backend.PullSkipped})
		return image, nil
	case c.PullPolicy == v1.PullNever:
		return nil, pullError(ctx, c, clientkit.Because("ErrImageNeverPull", podbridge.ErrTransient, "image %q is not on the engine for this pod, and its pull policy is Never", name))
	}
	return nil, nil
}

// pullImage pulls the container's image, and tells how that goes.
func (e engine) pullImage(ctx context.Context, c *docker.Container) (*engineImage, error) {
	began := time.Now()
	tellPull(ctx, c, backend.Pull{Stage: backend.PullStarted})
	image, err := e.pullAndRecord(ctx, c.Create.Image, c.Credentials)
	if err != nil {
		return nil, pullError(ctx, c, pullFailed(c.Create.Image, err))
	}
	tellPull(ctx, c, backend.Pull{Stage: backend.PullDone, Took: time.Since(began)})
	return image, nil
}

// pullAndRecord records the credentials that a pull took, and whether it brought a new image.
func (e engine) pullAndRecord(ctx context.Context, name string, credentials []docker.Credential) (*engineImage, error) {
	before, err := e.images(ctx)
	if err == nil && len(credentials) > 0 && !e.cfg.hyperSh() {
		var end func()
		end, err = e.intend(ctx, name)
		defer end()
	}
	if err != nil {
		return nil, err
	}
	login, err := e.pullAny(ctx, name, credentials)
	if err != nil {
		return nil, err
	}
	pulled, err := e.inspectImage(ctx, name)
	if err != nil || e.cfg.hyperSh() {
		return pulled, err
	}
	if login != nil || pulled.private() {
		err = e.tag(ctx, pulled, pulled.loginTag(login))
	}
	wasThere := slices.ContainsFunc(before, func(old image.Summary) bool { return old.ID == pulled.id })
	if err == nil && (!wasThere || e.hasPulled(pulled.tags)) {
		err = e.tag(ctx, pulled, e.pulledTag(pulled.id, name))
	}
	return pulled, err
}

func settleUser(c *docker.Container, imageUser string) error {
	user, _, _ := strings.Cut(c.Create.User, ":")
	if user == "" {
		user, _, _ = strings.Cut(imageUser, ":")
		if c.Create.User != "" {
			c.Create.User = cmp.Or(user, "0") + c.Create.User
		}
	}
	if uid, err := strconv.ParseUint(cmp.Or(user, "0"), 10, 32); c.NonRoot && (err != nil || uid == 0) {
		return clientkit.Because("CreateContainerConfigError", podbridge.ErrInvalid, "container %q has runAsNonRoot, and its image's user %q is root or not a number; set runAsUser",
			c.Create.Labels[layout.Container], cmp.Or(user, "root"))
	}
	return nil
}

// pullFailed is transient, as a kubelet keeps trying. It drops any other kind: the pod is not what was not found.
func pullFailed(name string, err error) error {
	if podbridge.KindOf(err) != podbridge.ErrTransient {
		err = errors.New(err.Error())
	}
	return clientkit.Because("ErrImagePull", podbridge.ErrTransient, "image %q: %w", name, err)
}

func (e engine) inspectImage(ctx context.Context, name string) (*engineImage, error) {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "image %q: %w", name, err)
	}
	return call(ctx, e, "inspect image", func(ctx context.Context, api *client.Client) (*engineImage, error) {
		answer, err := api.ImageInspect(ctx, name)
		if err != nil || answer.ID == "" {
			return nil, cmp.Or(err, errMalformed)
		}
		found := &engineImage{id: answer.ID, name: answer.ID, tags: answer.RepoTags}
		if answer.Config != nil {
			found.user = answer.Config.User
		}
		for _, text := range answer.RepoDigests {
			if digested, err := reference.ParseNormalizedNamed(text); err == nil {
				found.repositories = append(found.repositories, digested.Name())
				if digested.Name() == named.Name() {
					found.name = digested.String()
				}
			}
		}
		if pinned, ok := named.(reference.Digested); ok {
			found.name = named.Name() + "@" + pinned.Digest().String()
		}
		return found, nil
	})
}

// pullAny tries each credential in turn, and tries them all again unless every
// failure was final. An engine answers 500 to a wrong password too. It returns the one that worked.
func (e engine) pullAny(ctx context.Context, name string, credentials []docker.Credential) (*docker.Credential, error) {
	headers := make([]string, max(1, len(credentials)))
	for i, c := range credentials {
		headers[i], _ = registry.EncodeAuthConfig(registry.AuthConfig{Username: c.Username.Reveal(), Password: c.Password.Reveal()}) // Strings always marshal.
		e = e.hidingValues(headers[i], c.Password.Reveal())
	}
	return retry.Stream(ctx, e.cfg.Retry, func(ctx context.Context) (_ *docker.Credential, failed error) {
		for i, header := range headers {
			_, err := once(ctx, e, "pull", noResult(func(ctx context.Context, api *client.Client) error { return e.pull(ctx, api, name, header) }))
			if err == nil && len(credentials) > 0 {
				return &credentials[i], nil
			} else if err == nil {
				return nil, nil
			}
			if failed == nil || podbridge.KindOf(failed) != podbridge.ErrTransient {
				failed = err
			}
			if errors.Is(err, answered(http.StatusTooManyRequests)) {
				return nil, err
			}
		}
		return nil, failed
	})
}

// pull reads the progress to its end: the engine gives up when its client does, and
// reports a late failure in the body.
func (e engine) pull(ctx context.Context, api *client.Client, name, auth string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := time.AfterFunc(pullStall, func() { cancel(errors.New("no progress for " + pullStall.String())) })
	defer stalled.Stop()
	body, err := api.ImagePull(ctx, name, image.PullOptions{RegistryAuth: auth})
	if err != nil {
		return err
	}
	defer body.Close()
	for progress := json.NewDecoder(body); ; stalled.Reset(pullStall) {
		var line struct{ ErrorDetail struct{ Message string } }
		switch err := progress.Decode(&line); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case line.ErrorDetail.Message != "":
			return errors.New(e.clean(line.ErrorDetail.Message))
		}
	}
}
