package web

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/retry"
)

// markHeader, on the answer to /getPods, says that the broker has /getChanges, and gives a
// mark from before the list. So a broker without that call is never asked for it.
const markHeader = "Podbridge-Mark"

const (
	// longestWait bounds how long /getChanges waits, which is well within proxies' timeouts.
	longestWait = 20 * time.Second
	// relistPeriod is how often a watcher lists all pods though it follows their changes.
	relistPeriod = 10 * time.Minute
	// fewChanges is how many changed pods are always read one by one. Beyond it they are, while
	// they are under a tenth of all pods.
	fewChanges = 16
)

// changedPods is the answer to /getChanges.
type changedPods struct {
	Mark   string    `json:"mark"`
	Pods   []podName `json:"pods"`
	Missed bool      `json:"missed,omitempty"`
}

type podName struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// withMark adds the mark to the answers of a list.
func withMark(reader backend.ChangeReader, list endpoint) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		if present, err := reader.Changes(r.Context(), ""); err == nil {
			w.Header().Set(markHeader, present.Mark)
		}
		return list(w, r)
	}
}

func giveChanges(reader backend.ChangeReader) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		params, err := required(r, paramMark, paramWait)
		if err != nil {
			return err
		}
		wait, err := time.ParseDuration(params[1])
		if err != nil {
			return podbridge.Errorf(podbridge.ErrInvalid, "the parameter %s must be a duration such as 15s", paramWait)
		}
		ctx, cancel := context.WithTimeout(r.Context(), min(wait, longestWait))
		defer cancel()
		changes, err := reader.Changes(ctx, params[0])
		if err != nil && ctx.Err() == nil {
			return err
		}
		if err != nil {
			changes = backend.Changes{Mark: params[0]}
		}
		answer := changedPods{Mark: changes.Mark, Pods: []podName{}, Missed: changes.Missed}
		for _, id := range changes.Pods {
			answer.Pods = append(answer.Pods, podName{id.Namespace, id.Name})
		}
		return writeJSON(w, answer)
	}
}

// follow reads the pods that change after the mark, until it is time for a whole list.
func (w *Watcher) follow(ctx context.Context, mark string, notify func(*v1.Pod)) error {
	wait := min(retry.Timeout(w.conn.retry)/2, longestWait)
	for until := time.Now().Add(relistPeriod); time.Now().Before(until); {
		query := url.Values{paramMark: {mark}, paramWait: {wait.String()}}
		changes, err := get(ctx, w.conn, getChanges, query, func(c changedPods) bool { return c.Mark != "" })
		if err != nil || changes.Missed || len(changes.Pods) > max(fewChanges, w.count()/10) {
			return err
		}
		for _, name := range changes.Pods {
			if err := w.refresh(ctx, types.NamespacedName(name), notify); err != nil {
				return err
			}
		}
		mark = changes.Mark
	}
	return nil
}

// refresh does for one pod what a list does for all.
func (w *Watcher) refresh(ctx context.Context, name types.NamespacedName, notify func(*v1.Pod)) error {
	for {
		last := w.last(name)
		pod, err := w.GetPod(ctx, name.Namespace, name.Name)
		switch {
		case err == nil && last.accepts(pod):
			err = w.listed(ctx, pod, last, notify)
		case err == nil || podbridge.KindOf(err) == podbridge.ErrNotFound:
			err = w.unlisted(ctx, name, last, notify)
			// The name may belong to a successor now, which has yet to be reported.
			if err == nil && pod != nil && w.last(name) != last {
				continue
			}
		}
		if !errors.Is(err, errOutdated) {
			return err
		}
	}
}
