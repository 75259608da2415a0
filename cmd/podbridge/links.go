package main

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/manifest"
)

// Each container gets variables for every Service of its namespace that has an address. To
// translate all of those for all pods would cost pods times Services, and check prints no
// request. So, past manyServices, the variables are judged once for each shape of pod. A
// size limit that only they and the pod's own content pass together is then missed.
const manyServices = 50

// A shape is what the findings about a pod's Services depend on.
type shape struct {
	backend, namespace         string
	initContainers, containers int
}

// judge returns the findings of translate, and no request.
func (j *job) judge(pod manifest.Pod, backend string) (result, error) {
	var ofServices []podbridge.Finding
	if len(pod.Sources.Services) > len(pod.NamedServices)+manyServices {
		var err error
		if ofServices, err = j.serviceFindings(pod, backend); err != nil {
			return result{}, err
		}
		pod.Sources.Services = pod.NamedServices
	}
	r, err := j.translate(pod, backend)
	r.Request, r.Findings = nil, merged(r.Findings, ofServices)
	return r, err
}

// serviceFindings returns what a pod's Services add to the findings of a bare pod of its shape.
func (j *job) serviceFindings(pod manifest.Pod, backend string) ([]podbridge.Finding, error) {
	s := shape{backend, pod.Pod.Namespace, len(pod.Pod.Spec.InitContainers), len(pod.Pod.Spec.Containers)}
	if findings, known := j.ofServices[s]; known {
		return findings, nil
	}
	bare := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Pod.Name, Namespace: s.namespace},
		Spec:       v1.PodSpec{InitContainers: bareContainers("init", s.initContainers), Containers: bareContainers("app", s.containers)},
	}
	opts := j.options
	_, without, _ := j.translators[backend](bare, opts, false) // Another error would come again below.
	opts.Sources.Services = pod.Sources.Services
	_, with, err := j.translators[backend](bare, opts, false)
	if err != nil && !slices.ContainsFunc(with, podbridge.Finding.Refuses) {
		return nil, fmt.Errorf("%s: the Services of %s on %s: %w", pod.Position, s.namespace, backend, err)
	}
	j.ofServices[s] = slices.DeleteFunc(with, func(f podbridge.Finding) bool { return slices.Contains(without, f) })
	return j.ofServices[s], nil
}

func bareContainers(prefix string, n int) []v1.Container {
	containers := make([]v1.Container, n)
	for i := range containers {
		containers[i] = v1.Container{Name: fmt.Sprint(prefix, i), Image: "app:1"}
	}
	return containers
}
