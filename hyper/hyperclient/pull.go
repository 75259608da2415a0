package hyperclient

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/client"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/internal/retry"
)

// pullStall is how long a pull may go without a word from the engine.
const pullStall = 5 * time.Minute

// fetch makes sure that the engine has a container's image, and returns the image's
// user. A failed pull is transient, as a kubelet keeps trying.
func (e engine) fetch(ctx context.Context, c *hyper.Container) (user string, err error) {
	name := c.Create.Image
	if _, err := reference.ParseNormalizedNamed(name); err != nil {
		return "", because("InvalidImageName", podbridge.ErrInvalid, "image %q: %w", name, err)
	}
	if c.PullPolicy != v1.PullAlways {
		if user, err = e.imageUser(ctx, name); !errors.Is(err, podbridge.ErrNotFound) {
			return user, err
		}
		if c.PullPolicy == v1.PullNever {
			return "", because("ErrImageNeverPull", podbridge.ErrTransient, "image %q is not on the engine, and its pull policy is Never", name)
		}
	}
	if err = e.pullAny(ctx, name, c.Credentials); err == nil {
		user, err = e.imageUser(ctx, name)
	}
	if err != nil {
		return "", because("ErrImagePull", podbridge.ErrTransient, "image %q: %w", name, flattened(err))
	}
	return user, nil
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

func (e engine) imageUser(ctx context.Context, name string) (string, error) {
	return call(ctx, e, "inspect image", func(ctx context.Context, api *client.Client) (string, error) {
		found, err := api.ImageInspect(ctx, name)
		switch {
		case err != nil:
			return "", err
		case found.ID == "":
			return "", errMalformed
		case found.Config == nil:
			return "", nil
		}
		return found.Config.User, nil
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
