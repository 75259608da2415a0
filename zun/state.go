package zun

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/scrub"
	"github.com/podbridge/podbridge/zun/internal/record"
)

// State is a capsule as Zun shows it at microversion 1.32 or later. Decode Zun's JSON
// straight into it: gophercloud's own types leave out init containers.
//
// Zun's answer has the containers' env in clear. A State does not keep it.
type State struct {
	UUID         string            `json:"uuid"`
	Name         string            `json:"name,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
	Status       string            `json:"status"`
	StatusReason string            `json:"status_reason,omitempty"`
	// CreatedAt is in UTC, such as "2019-05-18 21:02:12".
	CreatedAt string `json:"created_at,omitempty"`
	// Memory is the capsule's size in MiB. It is empty until Zun has read the whole
	// create request.
	Memory string `json:"memory,omitempty"`
	// Addresses are by network ID.
	Addresses      map[string][]Address `json:"addresses,omitempty"`
	InitContainers []ContainerState     `json:"init_containers,omitempty"`
	Containers     []ContainerState     `json:"containers,omitempty"`
}

// Address is one of a capsule's IP addresses.
type Address struct {
	Addr    string `json:"addr"`
	Version int    `json:"version"`
}

// ContainerState is one container of a [State].
type ContainerState struct {
	UUID         string `json:"uuid"`
	Status       string `json:"status"`
	StatusReason string `json:"status_reason,omitempty"`
	// StatusDetail is text such as "Exited(3) 5 mins ago ". Only the Docker driver sets it.
	StatusDetail string `json:"status_detail,omitempty"`
	UpdatedAt    string `json:"updated_at,omitempty"`
}

// UnmarshalJSON reads Zun's answer. A reason may quote the runtime's request, so env
// values are taken out of it, unless the labels tell that none is secret.
func (s *State) UnmarshalJSON(data []byte) error {
	type fields State
	var decoded fields
	if err := json.Unmarshal(data, &decoded); err != nil {
		return err
	}
	*s = State(decoded)
	reasons := []*string{&s.StatusReason}
	for _, list := range [][]ContainerState{s.InitContainers, s.Containers} {
		for i := range list {
			reasons = append(reasons, &list[i].StatusReason)
		}
	}
	return scrubReasons(data, s.Labels, reasons...)
}

// scrubReasons takes the env values of a capsule or a plain container out of its reasons.
func scrubReasons(answer []byte, labels map[string]string, reasons ...*string) error {
	if !slices.ContainsFunc(reasons, func(reason *string) bool { return *reason != "" }) {
		return nil
	}
	if _, ours := podbridge.IdentityFromLabels(labels); ours && labels[record.Secrets] == "" {
		return nil
	}
	type container struct {
		Environment map[string]any `json:"environment"` // Zun does not validate an init container's.
	}
	var all struct {
		container
		InitContainers []container `json:"init_containers"`
		Containers     []container `json:"containers"`
	}
	err := json.Unmarshal(answer, &all)
	var values []string
	for _, c := range slices.Concat([]container{all.container}, all.InitContainers, all.Containers) {
		for _, value := range c.Environment {
			if text, ok := value.(string); ok {
				values = append(values, text)
			}
		}
	}
	for _, reason := range reasons {
		*reason = scrub.Text(*reason, values...)
	}
	return err
}

// NamedAfter returns the state with the pod's container names in its labels, matched
// by position. It is for capsules that were not made by [Translate]: a state that has
// the names is returned as it is.
func (s State) NamedAfter(pod *v1.Pod) State {
	if pod == nil || s.Labels[record.Containers] != "" {
		return s
	}
	join := func(containers []v1.Container) string {
		names := make([]string, len(containers))
		for i := range containers {
			names[i] = containers[i].Name
		}
		return strings.Join(names, ",")
	}
	labels := map[string]string{}
	maps.Copy(labels, s.Labels)
	labels[record.Containers] = join(pod.Spec.Containers)
	labels[record.InitContainers] = join(pod.Spec.InitContainers)
	s.Labels = labels
	return s
}
