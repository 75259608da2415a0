package provider

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podbridge/podbridge/internal/retry"
)

// watchServices follows which Services select a pod whose address the cluster can't reach.
func (j *job) watchServices(ctx context.Context) error {
	interval := sourcePoll
	if watcher, ok := j.cfg.Source.(SourceWatcher); ok {
		defer watcher.Watch("Service", j.e.name.Namespace, "", j.wake.raise)()
		interval = forever
	}
	for ctx.Err() == nil {
		if j.findServices(ctx) {
			retry.Await(ctx, j.wake, interval)
		} else {
			retry.Sleep(ctx, j.cfg.PollInterval)
		}
	}
	return nil
}

// findServices records the Services that select the pod, and reports whether it could.
func (j *job) findServices(ctx context.Context) bool {
	var podLabels labels.Set
	j.locked(func() { podLabels = j.e.Object.Labels })
	names := []string{}
	if len(podLabels) > 0 {
		limited, cancel := context.WithTimeout(ctx, sourceLimit)
		defer cancel()
		services, err := j.cfg.Source.Services(limited, j.e.name.Namespace)
		if err != nil {
			return false
		}
		for _, s := range services {
			if len(s.Spec.Selector) > 0 && s.Spec.Type != v1.ServiceTypeExternalName && labels.SelectorFromValidatedSet(s.Spec.Selector).Matches(podLabels) {
				names = append(names, s.Name)
			}
		}
		slices.Sort(names)
	}
	j.locked(func() {
		if e := j.e; e.Services == nil || !slices.Equal(names, e.Services) {
			e.Services = names
			j.sync(e)
		}
	})
	return true
}
