package host

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/plan"
)

// resolveEnv turns the pod's env into plain values, for a broker that can't read the cluster.
// A variable that needs the pod's address stays as it is written.
func (s *Source) resolveEnv(ctx context.Context, pod *v1.Pod) (*v1.Pod, error) {
	containers := containersOf(pod)
	// Only env is planned, since the rest of the pod is for the broker to judge.
	bare := &v1.Pod{ObjectMeta: pod.ObjectMeta, Spec: v1.PodSpec{
		NodeName: pod.Spec.NodeName, ServiceAccountName: pod.Spec.ServiceAccountName, EnableServiceLinks: pod.Spec.EnableServiceLinks,
	}}
	for _, c := range containers {
		bare.Spec.Containers = append(bare.Spec.Containers, v1.Container{
			Name: c.Name, Image: c.Image, Env: c.Env, EnvFrom: c.EnvFrom,
			Resources: v1.ResourceRequirements{Limits: c.Resources.Limits, Requests: c.Resources.Requests},
		})
	}
	sources, err := s.envSources(ctx, bare)
	if err != nil {
		return nil, err
	}
	planned, err := plan.New(bare, plan.Options{Sources: sources})
	if err != nil {
		return nil, err
	}
	for i, c := range containers {
		var env, deferred []v1.EnvVar
		for _, v := range planned.Containers[i].Env {
			if v.Value.Deferred() == nil {
				env = append(env, v1.EnvVar{Name: v.Name, Value: v.Value.Reveal()})
			}
		}
		for _, written := range c.Env {
			if slices.ContainsFunc(planned.Containers[i].Env, func(v plan.EnvVar) bool { return v.Name == written.Name && v.Value.Deferred() != nil }) {
				deferred = append(deferred, written)
			}
		}
		c.Env, c.EnvFrom = slices.Concat(env, deferred), nil
	}
	return pod, nil
}

func containersOf(pod *v1.Pod) (all []*v1.Container) {
	for i := range pod.Spec.InitContainers {
		all = append(all, &pod.Spec.InitContainers[i])
	}
	for i := range pod.Spec.Containers {
		all = append(all, &pod.Spec.Containers[i])
	}
	for i := range pod.Spec.EphemeralContainers {
		all = append(all, (*v1.Container)(&pod.Spec.EphemeralContainers[i].EphemeralContainerCommon))
	}
	return all
}

// envSources returns the objects that the pod's env may name, as far as they exist.
func (s *Source) envSources(ctx context.Context, pod *v1.Pod) (sources plan.Sources, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	needs := plan.Needs(pod)
	if sources.ConfigMaps, err = existing(ctx, s.ConfigMap, pod.Namespace, needs.ConfigMaps); err != nil {
		return sources, err
	}
	if sources.Secrets, err = existing(ctx, s.Secret, pod.Namespace, needs.Secrets); err != nil {
		return sources, err
	}
	for _, namespace := range slices.Compact([]string{v1.NamespaceDefault, pod.Namespace}) {
		services, err := s.Services(ctx, namespace)
		if err != nil {
			return sources, err
		}
		sources.Services = append(sources.Services, services...)
	}
	return sources, nil
}

func existing[T any](ctx context.Context, get func(context.Context, string, string) (*T, error), namespace string, names []string) (found []*T, _ error) {
	for _, name := range names {
		object, err := get(ctx, namespace, name)
		if err == nil {
			found = append(found, object)
		} else if !isNotFound(err) {
			return nil, err
		}
	}
	return found, nil
}
