package eci

import (
	"math"

	sdk "github.com/aliyun/alibaba-cloud-sdk-go/services/eci"
	"k8s.io/utils/ptr"
)

// State is a container group as DescribeContainerGroups shows it. It decodes from an
// item of that answer, and has no room for the env values and files that come with it.
// Times are in RFC 3339, and empty if unset.
type State struct {
	ID   string `json:"ContainerGroupId"`
	Name string `json:"ContainerGroupName"`
	// Status is Scheduling, Pending, Running, Restarting, Updating, Terminating,
	// Succeeded, Failed, ScheduleFailed or Expired.
	Status         string       `json:"Status"`
	CreationTime   string       `json:"CreationTime,omitempty"`
	IntranetIP     string       `json:"IntranetIp,omitempty"`
	IPv6Address    string       `json:"Ipv6Address,omitempty"`
	Tags           []Tag        `json:"Tags,omitempty"`
	InitContainers []Container  `json:"InitContainers,omitempty"`
	Containers     []Container  `json:"Containers,omitempty"`
	Volumes        []VolumeName `json:"Volumes,omitempty"`
	// Events come only if the call set WithEvent. They tell why a group waits or failed.
	Events []Event `json:"Events,omitempty"`
}

// Tag is a tag of a container group.
type Tag struct {
	Key   string `json:"Key"`
	Value string `json:"Value"`
}

// VolumeName names a volume of a [State].
type VolumeName struct {
	Name string `json:"Name"`
}

// Container is a container or init container of a [State].
type Container struct {
	Name          string         `json:"Name"`
	Image         string         `json:"Image,omitempty"`
	Ready         bool           `json:"Ready,omitempty"`
	RestartCount  int32          `json:"RestartCount,omitempty"`
	CurrentState  ContainerState `json:"CurrentState,omitzero"`
	PreviousState ContainerState `json:"PreviousState,omitzero"`
	VolumeMounts  []VolumeName   `json:"VolumeMounts,omitempty"`
}

// ContainerState describes one run of a container.
type ContainerState struct {
	// State is Waiting, Running or Terminated.
	State string `json:"State"`
	// ExitCode is nil if the answer had none.
	ExitCode   *int32 `json:"ExitCode,omitempty"`
	Signal     int32  `json:"Signal,omitempty"`
	Reason     string `json:"Reason,omitempty"`
	Message    string `json:"Message,omitempty"`
	StartTime  string `json:"StartTime,omitempty"`
	FinishTime string `json:"FinishTime,omitempty"`
}

// Event is something that happened to a container group.
type Event struct {
	// Type is Normal or Warning.
	Type          string `json:"Type"`
	Reason        string `json:"Reason"`
	Message       string `json:"Message,omitempty"`
	LastTimestamp string `json:"LastTimestamp,omitempty"`
}

// StateFromSDK converts a group that the SDK's own client fetched. The SDK reads a
// missing exit code as 0, so a 0 counts only where the container's reason or the
// group's status confirms it.
func StateFromSDK(g *sdk.DescribeContainerGroupsContainerGroup0) State {
	s := State{
		ID: g.ContainerGroupId, Name: g.ContainerGroupName, Status: g.Status, CreationTime: g.CreationTime,
		IntranetIP: g.IntranetIp, IPv6Address: g.Ipv6Address,
		InitContainers: containersFromSDK(g.InitContainers), Containers: containersFromSDK(g.Containers),
	}
	for _, t := range g.Tags {
		s.Tags = append(s.Tags, Tag(t))
	}
	for _, v := range g.Volumes {
		s.Volumes = append(s.Volumes, VolumeName{v.Name})
	}
	for _, e := range g.Events {
		s.Events = append(s.Events, Event{e.Type, e.Reason, e.Message, e.LastTimestamp})
	}
	return s
}

func containersFromSDK(list []sdk.DescribeContainerGroupsContainer1) []Container {
	var out []Container
	for i := range list {
		c := &list[i]
		var mounts []VolumeName
		for _, m := range c.VolumeMounts {
			mounts = append(mounts, VolumeName{m.Name})
		}
		out = append(out, Container{
			Name: c.Name, Image: c.Image, Ready: c.Ready, RestartCount: narrow(c.RestartCount), VolumeMounts: mounts,
			CurrentState:  runFromSDK(c.CurrentState),
			PreviousState: runFromSDK(sdk.DescribeContainerGroupsCurrentState2(c.PreviousState)),
		})
	}
	return out
}

func runFromSDK(s sdk.DescribeContainerGroupsCurrentState2) ContainerState {
	run := ContainerState{
		State: s.State, Signal: narrow(s.Signal), Reason: s.Reason, Message: s.Message,
		StartTime: s.StartTime, FinishTime: s.FinishTime,
	}
	if s.ExitCode != 0 {
		run.ExitCode = ptr.To(narrow(s.ExitCode))
	}
	return run
}

func narrow(n int) int32 { return int32(max(math.MinInt32, min(n, math.MaxInt32))) }
