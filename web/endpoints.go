package web

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// An endpoint answers one call. If it returns an error, it has written nothing.
type endpoint func(http.ResponseWriter, *http.Request) error

func endpoints(p Provider) map[route]endpoint {
	var bodies podReader
	all := map[route]endpoint{
		createPod:    bodies.takePod(p.CreatePod, true),
		updatePod:    bodies.takePod(p.UpdatePod, true),
		deletePod:    bodies.takePod(p.DeletePod, false),
		getPod:       giveByName(p.GetPod),
		getPodStatus: giveByName(p.GetPodStatus),
		getPods:      giveList(p.GetPods),
	}
	for _, optional := range []route{getChanges, getContainerLogs, capacity, nodeConditions, nodeAddresses} {
		all[optional] = func(http.ResponseWriter, *http.Request) error {
			return podbridge.Errorf(podbridge.ErrUnsupported, "this broker's provider has no %s", optional.name)
		}
	}
	if reader, ok := p.(backend.ChangeReader); ok {
		all[getPods], all[getChanges] = withMark(reader, all[getPods]), giveChanges(reader)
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
		values[i] = query.Get(name)
		if values[i] == "" {
			return nil, podbridge.Errorf(podbridge.ErrInvalid, "the parameter %s is missing", name)
		}
	}
	return values, nil
}
