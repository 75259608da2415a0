package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	kjson "sigs.k8s.io/json"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// An endpoint answers one call. If it returns an error, it has written nothing.
type endpoint func(http.ResponseWriter, *http.Request) error

func endpoints(p Provider) map[route]endpoint {
	all := map[route]endpoint{
		createPod:    takePod(p.CreatePod, true),
		updatePod:    takePod(p.UpdatePod, false),
		deletePod:    takePod(p.DeletePod, false),
		getPod:       giveByName(p.GetPod),
		getPodStatus: giveByName(p.GetPodStatus),
		getPods:      giveList(p.GetPods),
	}
	for _, optional := range []route{getContainerLogs, capacity, nodeConditions, nodeAddresses} {
		all[optional] = func(http.ResponseWriter, *http.Request) error {
			return podbridge.Errorf(podbridge.ErrUnsupported, "this broker's provider has no %s", optional.name)
		}
	}
	if logger, ok := p.(Logger); ok {
		all[getContainerLogs] = giveLogs(logger)
	}
	if node, ok := p.(Node); ok {
		all[capacity] = give(node.Capacity)
		all[nodeConditions] = giveList(node.NodeConditions)
		all[nodeAddresses] = giveList(node.NodeAddresses)
	}
	return all
}

// takePod serves a call whose body is a pod. With wholeSpec, a spec field that is
// newer than this program is refused, since the provider would never hear of it.
func takePod(act func(context.Context, *v1.Pod) error, wholeSpec bool) endpoint {
	return func(_ http.ResponseWriter, r *http.Request) error {
		data, err := readBody(r)
		if err != nil {
			return err
		}
		var pod v1.Pod
		unknown, err := kjson.UnmarshalStrict(data, &pod, kjson.DisallowUnknownFields)
		if err != nil {
			return podbridge.Errorf(podbridge.ErrInvalid, "the body is not a pod: %w", err)
		}
		if pod.Name == "" {
			return podbridge.Errorf(podbridge.ErrInvalid, "metadata.name: missing")
		}
		for _, err := range unknown {
			if field, ok := errors.AsType[kjson.FieldError](err); ok && wholeSpec && strings.HasPrefix(field.FieldPath(), "spec.") {
				return podbridge.Errorf(podbridge.ErrRefused,
					"%s: this broker does not know the field, and would run the pod without it; remove it or update the broker", field.FieldPath())
			}
		}
		return act(r.Context(), &pod)
	}
}

func readBody(r *http.Request) ([]byte, error) {
	data, err := io.ReadAll(r.Body)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, &requestError{http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than the limit of %d bytes", tooLarge.Limit)}
	}
	if err != nil {
		return nil, podbridge.Errorf(podbridge.ErrTransient, "reading the body: %w", err)
	}
	return data, nil
}

func giveByName[T any](find func(ctx context.Context, namespace, name string) (*T, error)) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		params, err := required(r, paramNamespace, paramName)
		if err != nil {
			return err
		}
		value, err := find(r.Context(), params[0], params[1])
		switch {
		case err != nil:
			return err
		case value == nil: // Older providers say "not found" so.
			return podbridge.Errorf(podbridge.ErrNotFound, "there is no pod %s/%s", params[0], params[1])
		}
		return writeJSON(w, value)
	}
}

// giveList sends an empty list as [], never as null.
func giveList[T any](list func(context.Context) ([]T, error)) endpoint {
	return give(func(ctx context.Context) ([]T, error) {
		items, err := list(ctx)
		return append([]T{}, items...), err
	})
}

func give[T any](fetch func(context.Context) (T, error)) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		value, err := fetch(r.Context())
		if err != nil {
			return err
		}
		return writeJSON(w, value)
	}
}

func writeJSON(w http.ResponseWriter, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", jsonType)
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	_, _ = w.Write(data) // It fails only if the client is gone.
	return nil
}

func giveLogs(logger Logger) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		params, err := required(r, paramNamespace, paramPod, paramContainer)
		if err != nil {
			return err
		}
		tail, err := strconv.Atoi(cmp.Or(r.URL.Query().Get(paramTail), "0"))
		if err != nil {
			return podbridge.Errorf(podbridge.ErrInvalid, "the parameter %s must be a whole number", paramTail)
		}
		log, err := logger.Logs(r.Context(), params[0], params[1], params[2], backend.LogOptions{Tail: max(0, tail)})
		if err != nil {
			return err
		}
		defer log.Close()
		w.Header().Set("Content-Type", "text/plain")
		sent, err := io.Copy(struct{ io.Writer }{w}, log) // Without ReadFrom, no header goes out before a byte does.
		if err != nil && sent > 0 {
			panic(http.ErrAbortHandler) // A log that ended cleanly would pass for a whole one.
		}
		return err
	}
}

// required returns the values of the named query parameters.
func required(r *http.Request, names ...string) ([]string, error) {
	query, values := r.URL.Query(), make([]string, len(names))
	for i, name := range names {
		if values[i] = query.Get(name); values[i] == "" {
			return nil, podbridge.Errorf(podbridge.ErrInvalid, "the parameter %s is missing", name)
		}
	}
	return values, nil
}
