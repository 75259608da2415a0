package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/imagefacts"
	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/translate"
)

var (
	backendNames = []string{"eci", "zun", "zun-capsule", "zun-container", "nomad", "docker", "hyper"}
	// defaultBackends leaves out the two that force one of Zun's forms, which a node chooses by itself.
	defaultBackends = []string{"eci", "zun", "nomad", "docker", "hyper"}
)

// A result is what one back end makes of one pod. Its JSON is translate's output.
type result struct {
	Pod      string              `json:"pod"`
	Backend  string              `json:"backend"`
	Request  any                 `json:"request,omitempty"`
	Findings []podbridge.Finding `json:"findings"`
}

func (r result) refused() bool { return slices.ContainsFunc(r.Findings, podbridge.Finding.Refuses) }

func (r result) has(code podbridge.Code) bool {
	return slices.ContainsFunc(r.Findings, func(f podbridge.Finding) bool { return f.Code == code })
}

// A translator is a function of package translate with its settings filled in.
type translator func(pod *v1.Pod, opts translate.Options, reveal bool) (any, []podbridge.Finding, error)

func bind[C any, R interface{ Reveal() R }](podTo func(*v1.Pod, C, translate.Options) (R, []podbridge.Finding, error), cfg C) translator {
	return func(pod *v1.Pod, opts translate.Options, reveal bool) (any, []podbridge.Finding, error) {
		request, findings, err := podTo(pod, cfg, opts)
		switch {
		case err != nil:
			return nil, findings, err
		case reveal:
			request = request.Reveal()
		}
		return request, findings, nil
	}
}

// A job is the pods and the settings of one run.
type job struct {
	input
	translators map[string]translator
	options     translate.Options
	reveal      bool
	console     console
	ofServices  map[shape][]podbridge.Finding

	// registries is nil unless images are to be looked up.
	registries    *imagefacts.Client
	images        map[string]plan.ImageFacts
	unknownImages map[string]bool
}

func newJob(o *options, c console) (*job, error) {
	cfg, err := o.readSettings()
	if err != nil {
		return nil, err
	}
	translators := map[string]translator{
		"eci":           bind(translate.PodToContainerGroup, cfg.ECI),
		"zun":           bind(translate.PodToZun, cfg.Zun),
		"zun-capsule":   bind(translate.PodToCapsule, cfg.Zun),
		"zun-container": bind(translate.PodToZunContainer, cfg.Zun),
		"nomad":         bind(translate.PodToJob, cfg.Nomad),
		"docker":        bind(translate.PodToContainers, cfg.Docker),
		"hyper":         bind(translate.PodToContainers, cfg.Hyper),
	}
	if o.podNetwork {
		if err := joinPodNetwork(translators, cfg, o.backends); err != nil {
			return nil, err
		}
	}
	in := o.readInput(c)
	if in.unread != nil && len(in.pods) == 0 {
		return nil, in.unread
	}
	var registries *imagefacts.Client
	if o.lookUpImages {
		registries, err = imagefacts.New(imagefacts.Options{Mirrors: cfg.RegistryMirrors})
	}
	return &job{
		input:         in,
		translators:   translators,
		options:       translate.Options{Node: cfg.Node, Policy: cfg.Policy, LookUpImages: o.lookUpImages},
		reveal:        o.showSecrets,
		console:       c,
		ofServices:    map[shape][]podbridge.Finding{},
		registries:    registries,
		images:        map[string]plan.ImageFacts{},
		unknownImages: map[string]bool{},
	}, err
}

// translate returns an error only for what findings don't explain.
func (j *job) translate(pod manifest.Pod, backend string) (result, error) {
	opts := j.options
	opts.Sources = pod.Sources
	opts.Sources.Images = j.images
	request, findings, err := j.translators[backend](pod.Pod, opts, j.reveal)
	r := result{pod.Pod.Namespace + "/" + pod.Pod.Name, backend, request, append([]podbridge.Finding{}, findings...)}
	if err != nil && !r.refused() {
		return r, fmt.Errorf("%s: %s on %s: %w", pod.Position, r.Pod, backend, err)
	}
	if j.registries != nil && j.lookUpImages(pod, opts, r) {
		return j.translate(pod, backend)
	}
	return r.with(pod.Findings, opts.Policy), nil
}

// with adds the findings that were made when the pod was read.
func (r result) with(read []podbridge.Finding, policy podbridge.Policy) result {
	read, _ = policy.Apply(read) // The error only repeats the refusals.
	// Where both find fault, the reader's finding names the field more exactly. A field
	// that the reader had to leave out can also make its parent look invalid.
	explained := map[string]bool{}
	for _, f := range read {
		for path := f.Field; f.Refuses() && path != ""; path = path[:max(strings.LastIndexAny(path, ".["), 0)] {
			explained[path] = true
		}
	}
	if len(explained) > 0 {
		r.Request = nil
	}
	r.Findings = merged(slices.DeleteFunc(r.Findings, func(f podbridge.Finding) bool {
		return f.Code == podbridge.CodeInvalid && explained[f.Field]
	}), read)
	return r
}

// merged returns the findings of both lists, sorted by field, and each once.
func merged(findings, more []podbridge.Finding) []podbridge.Finding {
	if len(more) == 0 {
		return findings
	}
	seen := map[podbridge.Finding]bool{}
	all := slices.DeleteFunc(slices.Concat(findings, more), func(f podbridge.Finding) bool {
		twice := seen[f]
		seen[f] = true
		return twice
	})
	slices.SortStableFunc(all, func(a, b podbridge.Finding) int { return cmp.Compare(a.Field, b.Field) })
	return all
}
