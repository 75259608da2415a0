package conformance

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

//go:embed walk.yaml
var walkYAML []byte

// script is walk.yaml, whose head explains the format.
type script struct {
	Exempt       []Exemption `json:"exempt"`
	ExemptLeaves int         `json:"exemptLeaves"`
	Scenes       []scene     `json:"scenes"`
}

type scene struct {
	At      []string         `json:"at"`
	Base    any              `json:"base"`
	Also    map[string]any   `json:"also"`
	Along   map[string]any   `json:"along"`
	Via     []string         `json:"via"`
	Sidecar bool             `json:"sidecar"`
	Try     map[string]any   `json:"try"`
	Each    map[string][]any `json:"each"`
}

// trial is two pods that differ in one field.
type trial struct {
	field         string
	value         string // set if the field is tried with several values
	via           []string
	alone         bool // whether nothing must change along with the field
	before, after *v1.Pod
	// undecodable is set, in place of the pods, if they have a field that k8s.io/api does not have yet.
	undecodable error
}

const (
	anyContainer       = "$C"
	initContainer      = "initContainers[0]"
	ephemeralContainer = "ephemeralContainers[0]"
)

var containerKinds = []string{"containers[0]", initContainer, ephemeralContainer}

// The embedded data can be wrong only by a change to this package, which its tests catch.
var (
	walkScript = sync.OnceValue(func() (s script) {
		must(yaml.UnmarshalStrict(walkYAML, &s))
		return s
	})
	// walkTrials leaves out the trials that this k8s.io/api can't hold.
	walkTrials = sync.OnceValue(func() []trial {
		return slices.DeleteFunc(slices.Clone(allTrials()), func(t trial) bool { return t.undecodable != nil })
	})
	allTrials = sync.OnceValue(func() (all []trial) {
		for _, s := range walkScript().Scenes {
			for _, at := range s.At {
				for _, container := range containerKinds {
					all = append(all, s.trials(at, container)...)
					if !strings.Contains(at, anyContainer) {
						break
					}
				}
			}
		}
		return all
	})
)

func must(err error) {
	if err != nil {
		panic("conformance: " + err.Error())
	}
}

// bareSpec spells out its defaults, so that a finding about one of them can be told from a finding about nothing.
func bareSpec() any {
	return map[string]any{
		"nodeName": nodeName, "restartPolicy": "Always", "dnsPolicy": "ClusterFirst",
		"terminationGracePeriodSeconds": 30, "enableServiceLinks": true,
		"containers": []any{bareContainer("app")},
	}
}

func bareContainer(name string) any {
	return map[string]any{
		"name": name, "image": "example.com/app:1", "imagePullPolicy": "IfNotPresent",
		"terminationMessagePath": v1.TerminationMessagePathDefault, "terminationMessagePolicy": "File",
	}
}

func (s scene) trials(at, container string) []trial {
	full := func(path string) string { return strings.ReplaceAll(path, anyContainer, container) }
	putAll := func(spec any, values map[string]any) any {
		for _, path := range slices.Sorted(maps.Keys(values)) {
			spec = put(spec, full(path), values[path])
		}
		return spec
	}
	at = full(at)
	spec, via := s.stage(at, container)
	spec = putAll(spec, s.Also)
	if base, ok := s.Base.(map[string]any); ok && len(base) > 0 {
		for name, value := range base {
			spec = put(spec, join(at, name), value)
		}
	} else if s.Base != nil {
		spec = put(spec, at, s.Base)
	}
	for _, path := range s.Via {
		via = append(via, join("spec", full(path)))
	}

	var all []trial
	before, errBefore := podOf(spec)
	add := func(path string, value any, label string) {
		path = join(at, path)
		after, errAfter := podOf(put(putAll(spec, s.Along), path, value))
		all = append(all, trial{
			field: join("spec", path), value: label, via: via, alone: s.Along == nil,
			before: before, after: after, undecodable: cmp.Or(errBefore, errAfter),
		})
	}
	for _, path := range slices.Sorted(maps.Keys(s.Try)) {
		add(path, s.Try[path], "")
	}
	for _, path := range slices.Sorted(maps.Keys(s.Each)) {
		for _, value := range s.Each[path] {
			add(path, value, fmt.Sprint(value))
		}
	}
	return all
}

// stage gives the bare pod the container or the mounted volume that a scene plays in.
func (s scene) stage(at, container string) (spec any, via []string) {
	spec = bareSpec()
	switch {
	case within(at, "volumes[0]"):
		spec = put(spec, "volumes[0].name", "data")
		spec = put(spec, "containers[0].volumeMounts[0]", map[string]any{"name": "data", "mountPath": "/data"})
	case container == initContainer && s.Sidecar:
		spec = put(put(spec, container, bareContainer("extra")), container+".restartPolicy", "Always")
		via = []string{"spec." + container + ".restartPolicy"}
	case container == initContainer, container == ephemeralContainer:
		spec = put(spec, container, bareContainer("extra"))
	}
	return spec, via
}

func podOf(spec any) (*v1.Pod, error) {
	data, err := json.Marshal(spec)
	must(err)
	pod := barePod("default", "walk")
	pod.Spec = v1.PodSpec{}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	return pod, dec.Decode(&pod.Spec)
}

// skippedFields returns the fields whose trials this k8s.io/api can't hold, by the reason.
func skippedFields() map[string][]string {
	skipped := map[string][]string{}
	for _, t := range allTrials() {
		if t.undecodable == nil {
			continue
		}
		if reason, leaf := t.undecodable.Error(), leafOf(t.field); !slices.Contains(skipped[reason], leaf) {
			skipped[reason] = append(skipped[reason], leaf)
		}
	}
	return skipped
}

// exemptions writes walk.yaml's short paths out in full.
func (s script) exemptions() []Exemption {
	all := make([]Exemption, len(s.Exempt))
	for i, e := range s.Exempt {
		all[i].Reason = e.Reason
		for _, path := range e.Fields {
			for _, container := range containerKinds {
				all[i].Fields = append(all[i].Fields, leafOf(join("spec", strings.ReplaceAll(path, anyContainer, container))))
			}
		}
		all[i].Fields = slices.Compact(all[i].Fields)
	}
	return all
}

// unknownLeaves reports the leaves of a pod spec type that are neither tried nor exempt.
func unknownLeaves(spec reflect.Type) []error {
	tried := map[string]bool{}
	for _, t := range allTrials() {
		tried[leafOf(t.field)] = true
	}
	var exempt []string
	for _, e := range Exemptions() {
		exempt = append(exempt, e.Fields...)
	}
	var errs []error
	exempted := 0
	for _, leaf := range leaves("spec", spec) {
		if slices.ContainsFunc(exempt, func(field string) bool { return within(leaf, field) }) {
			exempted++
		} else if !tried[leaf] {
			errs = append(errs, fmt.Errorf("%s: k8s.io/api has a field that this version of podbridge does not know", leaf))
		}
	}
	if known := walkScript().ExemptLeaves; exempted > known {
		errs = append(errs, fmt.Errorf("the exempt fields of k8s.io/api hold %d leaves, and this version of podbridge knows %d", exempted, known))
	}
	return errs
}
