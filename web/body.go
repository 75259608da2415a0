package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/yamlnode"
)

// largeBody is the size from which a body is decoded alone, since it may take a hundred
// times its size in memory.
const largeBody = 256 << 10

// A podReader reads the bodies of one handler's requests.
type podReader struct{ decodingLarge sync.Mutex }

// takePod serves a call whose body is a pod. With wholeSpec, a spec field that is
// newer than this program is refused, since the provider would never hear of it.
func (p *podReader) takePod(act func(context.Context, *v1.Pod) error, wholeSpec bool) endpoint {
	return func(_ http.ResponseWriter, r *http.Request) error {
		data, err := readBody(r)
		if err != nil {
			return err
		}
		pod, err := p.decode(data, wholeSpec)
		if err != nil {
			return err
		}
		return act(r.Context(), pod)
	}
}

func readBody(r *http.Request) ([]byte, error) {
	data, err := io.ReadAll(r.Body)
	var tooLarge *http.MaxBytesError
	if errors.As(err, &tooLarge) {
		return nil, &requestError{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than the limit of %d bytes", tooLarge.Limit)}
	}
	if err != nil {
		return nil, podbridge.Errorf(podbridge.ErrTransient, "reading the body: %w", err)
	}
	return data, nil
}

func (p *podReader) decode(data []byte, wholeSpec bool) (*v1.Pod, error) {
	if len(data) >= largeBody {
		p.decodingLarge.Lock()
		defer p.decodingLarge.Unlock()
	}
	body, problem := yamlnode.ParseJSON(data)
	if problem != nil {
		return nil, bodyError(*problem)
	}
	decoder := yamlnode.Decoder{
		Open:        func(f yamlnode.UnknownField) bool { return !wholeSpec || !strings.HasPrefix(f.Path, "spec.") },
		OnDuplicate: func(yamlnode.Problem) {}, // The last value counts, as on an API server.
	}
	var pod v1.Pod
	if problems := decoder.Decode(body, &pod); len(problems) > 0 {
		return nil, bodyError(problems[0])
	}
	if pod.Name == "" {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "metadata.name: missing")
	}
	return &pod, nil
}

func bodyError(p yamlnode.Problem) error {
	switch {
	case p.Unknown:
		return podbridge.Errorf(podbridge.ErrRefused,
			"%s: this broker does not know the field, and would run the pod without it; remove it or update the broker", p.Field)
	case p.Field == "":
		return podbridge.Errorf(podbridge.ErrInvalid, "the body is not a pod: %s", p.Message)
	}
	return podbridge.Errorf(podbridge.ErrInvalid, "the body is not a pod: %s: %s", p.Field, p.Message)
}
