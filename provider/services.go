package provider

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// watchServices follows which Services select a pod whose address the cluster can't reach.
func (j *job) watchServices(ctx context.Context) error {
	j.watch("Service", "")
	return j.findServices(ctx)
}

// findServices records the Services that select the pod.
func (j *job) findServices(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, sourceLimit)
	defer cancel()
	var services []*v1.Service
	if len(j.e.Object.Labels) > 0 {
		if j.unlocked(func() { services, err = j.cfg.Source.Services(ctx, j.e.name.Namespace) }); err != nil {
			return err
		}
	}
	j.e.Services = []string{}
	for _, s := range services {
		selector := labels.SelectorFromValidatedSet(s.Spec.Selector)
		if !selector.Empty() && s.Spec.Type != v1.ServiceTypeExternalName && selector.Matches(labels.Set(j.e.Object.Labels)) {
			j.e.Services = append(j.e.Services, s.Name)
		}
	}
	slices.Sort(j.e.Services)
	return nil
}
