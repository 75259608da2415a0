package differential

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/conformance"
)

// A fact is one thing that can differ. The aspect says of what kind it is, and the name which
// variable, file or the like. The container is empty for the pod's own status.
type fact struct{ container, aspect, name string }

// A difference is a fact with its value on the kubelet and on another node, as JSON.
type difference struct {
	fact
	want, got string
}

func (d difference) String() string {
	return fmt.Sprintf("%s %s %s: a kubelet has %s, this node %s", cmp.Or(d.container, "pod"), d.aspect, d.name, cmp.Or(d.want, "none"), cmp.Or(d.got, "none"))
}

func asJSON(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

type facts map[fact]string

func (all facts) addStatus(st v1.PodStatus) {
	for name, value := range map[string]any{"phase": st.Phase, "reason": st.Reason, "qosClass": st.QOSClass, "podIP": st.PodIP} {
		all[fact{"", "status", name}] = asJSON(value)
	}
	for _, c := range st.Conditions {
		all[fact{"", "readiness", string(c.Type)}] = asJSON([]any{c.Status, c.Reason})
	}
	for _, c := range slices.Concat(st.InitContainerStatuses, st.ContainerStatuses) {
		state := *c.State.DeepCopy()
		if state.Terminated != nil {
			all[fact{c.Name, "message", ""}] = asJSON(state.Terminated.Message)
			state.Terminated.Message = ""
		}
		all[fact{c.Name, "status", "state"}] = asJSON(state)
		all[fact{c.Name, "status", "restartCount"}] = asJSON(c.RestartCount)
		all[fact{c.Name, "imageID", ""}] = asJSON(c.ImageID)
		all[fact{c.Name, "readiness", "ready"}] = asJSON(c.Ready)
		all[fact{c.Name, "readiness", "started"}] = asJSON(c.Started != nil && *c.Started)
	}
}

func (all facts) addView(container string, view conformance.View) {
	add := func(aspect, name string, value any) { all[fact{container, aspect, name}] = asJSON(value) }
	for aspect, value := range map[string]any{
		"argv": view.Argv, "dir": view.Dir, "uid": view.UID, "gid": view.GID, "groups": fmt.Sprint(view.Groups),
		"firstProcess": view.FirstProcess, "hostname": view.Hostname, "hosts": view.Hosts,
	} {
		add(aspect, "", value)
	}
	for aspect, values := range map[string]map[string]string{"env": view.Env, "resolver": view.Resolver, "sysctl": view.Sysctls} {
		for name, value := range values {
			add(aspect, name, value)
		}
	}
	for name, value := range view.Limits {
		add(name, "", value)
	}
	for name, value := range view.Confinement {
		if name == "NoNewPrivs" || name == "Seccomp" {
			add(name, "", value)
		} else {
			add("capabilities", name, value)
		}
	}
	for _, path := range view.OtherMounts {
		add("mount", path, true)
	}
	for path, file := range view.Files {
		add("file", path, file.Mode[:1] == "d")
		add("content", path, fmt.Sprintf("%+q", file.Text+string(file.Binary)))
		add("mode", path, effectiveMode(file))
		add("owner", path, file.Owner)
		add("writable", path, file.Writable)
		add("noExec", path, file.NoExec)
		add("inMemory", path, file.InMemory)
	}
}

// effectiveMode leaves out the bits that do nothing on a directory that can't be written.
func effectiveMode(file conformance.FileView) string {
	if file.Mode[0] != 'd' || file.Writable {
		return file.Mode
	}
	return "d" + strings.ReplaceAll(file.Mode[len(file.Mode)-9:], "w", "-")
}

var fileAspects = []string{"content", "mode", "owner", "writable", "noExec", "inMemory"}

func (all facts) differences(other facts) (list []difference) {
	both := maps.Clone(all)
	maps.Copy(both, other)
	for f := range both {
		// A file that one side lacks is one difference, and not one for each of its attributes.
		oneLacksTheFile := slices.Contains(fileAspects, f.aspect) && (all[f] == "" || other[f] == "")
		if all[f] != other[f] && !oneLacksTheFile {
			list = append(list, difference{f, all[f], other[f]})
		}
	}
	slices.SortFunc(list, func(a, b difference) int { return cmp.Compare(a.String(), b.String()) })
	return list
}

func statusDifferences(want, got v1.PodStatus) []difference {
	return differences(conformance.Recording{Status: want}, conformance.Recording{Status: got})
}

// differences compares the statuses, and the views of the containers that ran on both nodes.
func differences(want, got conformance.Recording) []difference {
	wanted, gotten := facts{}, facts{}
	wanted.addStatus(want.Status)
	gotten.addStatus(got.Status)
	for name, view := range want.Containers {
		if other, ran := got.Containers[name]; ran {
			wanted.addView(name, view)
			gotten.addView(name, other)
		}
	}
	return wanted.differences(gotten)
}
