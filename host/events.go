package host

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/tools/record/util"

	"github.com/podbridge/podbridge/provider"
)

// maxQueuedEvents bounds the warnings that wait to be written, and likewise the other events.
const maxQueuedEvents = 10_000

// EventSink returns a provider.Config.OnEvent that records events about the pod, container
// or node that a kubelet would name, so that kubectl describe shows them.
//
// client-go's recorder drops events in a burst, and its defaults merge a node's findings from
// the tenth on. A [Provider] writes its events itself, and does neither.
func EventSink(recorder record.EventRecorder, node string) func(provider.Event) {
	return func(e provider.Event) { recorder.Event(subject(e, node), e.Type, e.Reason, e.Message) }
}

func subject(e provider.Event, node string) *v1.ObjectReference {
	pod := e.Pod
	if pod == nil {
		return &v1.ObjectReference{Kind: "Node", Name: node, UID: types.UID(node)}
	}
	return &v1.ObjectReference{
		APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
		ResourceVersion: pod.ResourceVersion, FieldPath: e.FieldPath(),
	}
}

// An eventWriter writes events to the API server. Warnings have a queue of their own and go
// first, so that routine events never crowd one out.
type eventWriter struct {
	client            corev1.EventsGetter
	node              string
	logger            *slog.Logger
	correlator        *record.EventCorrelator
	warnings, routine chan *v1.Event
	dropped           atomic.Int64
}

func newEventWriter(client corev1.EventsGetter, node string, logger *slog.Logger) *eventWriter {
	return &eventWriter{
		client: client, node: node, logger: logger,
		warnings: make(chan *v1.Event, maxQueuedEvents), routine: make(chan *v1.Event, maxQueuedEvents),
		// The node gets many findings with one reason, which the defaults would merge or drop.
		correlator: record.NewEventCorrelatorWithOptions(record.CorrelatorOptions{
			MaxEvents: 100, BurstSize: 100,
			SpamKeyFunc: func(e *v1.Event) string {
				return strings.Join([]string{string(e.InvolvedObject.UID), e.Type, e.Reason}, " ")
			},
		}),
	}
}

// add never blocks.
func (w *eventWriter) add(e provider.Event) {
	about, now := subject(e, w.node), metav1.Now()
	event := &v1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: about.Namespace, Name: util.GenerateEventName(about.Name, now.UnixNano())},
		InvolvedObject: *about, Type: e.Type, Reason: e.Reason, Message: e.Message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
		Source: v1.EventSource{Component: "podbridge", Host: w.node}, ReportingController: "podbridge", ReportingInstance: w.node,
	}
	if event.Namespace == "" {
		event.Namespace = v1.NamespaceDefault
	}
	queue := w.routine
	if e.Type == v1.EventTypeWarning {
		queue = w.warnings
	}
	select {
	case queue <- event:
	default:
		w.dropped.Add(1)
	}
}

func (w *eventWriter) warn(pod *v1.Pod, reason, message string) {
	w.add(provider.Event{Pod: pod, Type: v1.EventTypeWarning, Reason: reason, Message: message})
}

// run writes events until ctx ends.
func (w *eventWriter) run(ctx context.Context) {
	for ctx.Err() == nil {
		routine := w.routine
		if len(w.warnings) > 0 {
			routine = nil
		}
		select {
		case event := <-w.warnings:
			w.deliver(ctx, event)
		case event := <-routine:
			w.deliver(ctx, event)
		case <-ctx.Done():
		}
		if n := w.dropped.Swap(0); n > 0 {
			w.logger.Warn("events were dropped, because the API server did not keep up", "count", n)
		}
	}
}

// deliver waits out an outage of the API server.
func (w *eventWriter) deliver(ctx context.Context, event *v1.Event) {
	result, err := w.correlator.EventCorrelate(event)
	if err == nil && !result.Skip {
		delays := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 10, Cap: maxRetryDelay}
		err = delays.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
			err := w.write(ctx, result)
			if passes(err) {
				return false, nil
			}
			return true, err
		})
	}
	if err != nil && ctx.Err() == nil && !apierrors.IsAlreadyExists(err) && !apierrors.HasStatusCause(err, v1.NamespaceTerminatingCause) {
		w.logger.Warn("writing an event failed", "reason", event.Reason, "error", err)
	}
}

// passes reports whether an error is an outage's, and not the API server's verdict.
func passes(err error) bool {
	var answer apierrors.APIStatus
	if !errors.As(err, &answer) {
		return err != nil
	}
	code := answer.Status().Code
	return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
}

// write counts up an event that has been written before, unless that has expired.
func (w *eventWriter) write(ctx context.Context, result *record.EventCorrelateResult) (err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	event, events := result.Event, w.client.Events(result.Event.Namespace)
	var written *v1.Event
	if event.Count > 1 {
		written, err = events.Patch(ctx, event.Name, types.StrategicMergePatchType, result.Patch, metav1.PatchOptions{})
	}
	if event.Count <= 1 || apierrors.IsNotFound(err) {
		event.ResourceVersion = ""
		written, err = events.Create(ctx, event, metav1.CreateOptions{})
	}
	if err == nil {
		w.correlator.UpdateState(written)
	}
	return err
}
