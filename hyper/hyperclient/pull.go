package hyperclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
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
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/hyper/internal/layout"
	"github.com/podbridge/podbridge/internal/retry"
)

// pullStall is how long a pull may go without a word from the engine.
const pullStall = 5 * time.Minute

// An engineImage is what the engine says of an image that it has.
type engineImage struct {
	user string
	// id is the image's name by digest, as a kubelet reports it, or else the engine's ID.
	id string
}

// fetchAll gets every image, and settles whom each container runs as.
func (e engine) fetchAll(ctx context.Context, containers []hyper.Container) error {
	fetched := map[[2]string]engineImage{}
	for i := range containers {
		c := &containers[i]
		tell := func(step backend.Pull) {
			step.Container, step.Image = c.Create.Labels[layout.Container], c.Create.Labels[layout.Image]
			if step.Container != "" {
				backend.TraceOf(ctx).OnPull(step)
			}
		}
		key := [2]string{c.Create.Image, string(c.PullPolicy)}
		found, ok := fetched[key]
		var err error
		if ok {
			tell(backend.Pull{Stage: backend.PullSkipped})
		} else {
			found, err = e.fetch(ctx, c, tell)
		}
		if err != nil {
			if failed, ok := errors.AsType[*podbridge.Error](err); ok && failed.Reason != "" && failed.Reason != backend.ReasonThrottled {
				tell(backend.Pull{Stage: backend.PullFailed, Message: err.Error()})
			}
			return err
		}
		fetched[key], c.Create.Labels[layout.ImageID] = found, found.id
		if err := settleUser(c, found.user); err != nil {
			return err
		}
	}
	return nil
}

func settleUser(c *hyper.Container, imageUser string) error {
	user, _, _ := strings.Cut(c.Create.User, ":")
	if user == "" {
		user, _, _ = strings.Cut(imageUser, ":")
		if c.Create.User != "" {
			c.Create.User = cmp.Or(user, "0") + c.Create.User
		}
	}
	if uid, err := strconv.ParseUint(cmp.Or(user, "0"), 10, 32); c.NonRoot && (err != nil || uid == 0) {
		return because("CreateContainerConfigError", podbridge.ErrInvalid, "container %q has runAsNonRoot, and its image's user %q is root or not a number; set runAsUser",
			c.Create.Labels[layout.Container], cmp.Or(user, "root"))
	}
	return nil
}

// fetch makes sure that the engine has a container's image. A failed pull is transient, as a
// kubelet keeps trying.
func (e engine) fetch(ctx context.Context, c *hyper.Container, tell func(backend.Pull)) (found engineImage, err error) {
	name := c.Create.Image
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return found, because("InvalidImageName", podbridge.ErrInvalid, "image %q: %w", name, err)
	}
	if c.PullPolicy != v1.PullAlways {
		found, err = e.inspectImage(ctx, name, named)
		switch {
		case err == nil:
			tell(backend.Pull{Stage: backend.PullSkipped})
			return found, nil
		case podbridge.KindOf(err) != podbridge.ErrNotFound:
			return found, err
		case c.PullPolicy == v1.PullNever:
			return found, because("ErrImageNeverPull", podbridge.ErrTransient, "image %q is not on the engine, and its pull policy is Never", name)
		}
	}
	began := time.Now()
	tell(backend.Pull{Stage: backend.PullStarted})
	err = e.pullAny(ctx, name, c.Credentials)
	if err == nil {
		found, err = e.inspectImage(ctx, name, named)
	}
	if err != nil {
		return found, because("ErrImagePull", podbridge.ErrTransient, "image %q: %w", name, flattened(err))
	}
	tell(backend.Pull{Stage: backend.PullDone, Took: time.Since(began)})
	return found, nil
}

// because returns an error with a kubelet's reason for a container that can't be created.
func because(reason string, kind podbridge.Kind, format string, args ...any) error {
	err := podbridge.Errorf(kind, format, args...)
	err.Reason = reason
	return err
}

// flattened keeps an error's text and drops its kind: the pod is not what was not found.
func flattened(err error) error {
	if podbridge.KindOf(err) == podbridge.ErrTransient {
		return err
	}
	return errors.New(err.Error())
}

func (e engine) inspectImage(ctx context.Context, name string, named reference.Named) (engineImage, error) {
	return call(ctx, e, "inspect image", func(ctx context.Context, api *client.Client) (engineImage, error) {
		answer, err := api.ImageInspect(ctx, name)
		if err != nil || answer.ID == "" {
			return engineImage{}, cmp.Or(err, errMalformed)
		}
		found := engineImage{id: answer.ID}
		if answer.Config != nil {
			found.user = answer.Config.User
		}
		for _, text := range answer.RepoDigests {
			if digested, err := reference.ParseNormalizedNamed(text); err == nil && digested.Name() == named.Name() {
				found.id = digested.String()
			}
		}
		if pinned, ok := named.(reference.Digested); ok {
			found.id = named.Name() + "@" + pinned.Digest().String()
		}
		return found, nil
	})
}

// pullAny tries each credential in turn, and tries them all again unless every
// failure was final. An engine answers 500 to a wrong password too.
func (e engine) pullAny(ctx context.Context, name string, credentials []hyper.Credential) error {
	headers := make([]string, max(1, len(credentials)))
	for i, c := range credentials {
		headers[i], _ = registry.EncodeAuthConfig(registry.AuthConfig{Username: c.Username.Reveal(), Password: c.Password.Reveal()}) // Strings always marshal.
		e = e.hidingValues(headers[i], c.Password.Reveal())
	}
	_, err := retry.Stream(ctx, e.cfg.Retry, func(ctx context.Context) (_ struct{}, failed error) {
		for _, header := range headers {
			_, err := once(ctx, e, "pull", noResult(func(ctx context.Context, api *client.Client) error { return e.pull(ctx, api, name, header) }))
			if err == nil {
				return struct{}{}, nil
			}
			if failed == nil || podbridge.KindOf(failed) != podbridge.ErrTransient {
				failed = err
			}
			if errors.Is(err, answered(http.StatusTooManyRequests)) {
				return struct{}{}, err
			}
		}
		return struct{}{}, failed
	})
	return err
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
