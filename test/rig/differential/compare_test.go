package differential

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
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
		all[fact{c.Name, "status", "lastState"}] = asJSON(c.LastTerminationState)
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
	for _, name := range view.OtherMounts {
		add("mount", name, true)
	}
	for name, file := range view.Files {
		add("file", name, file.Mode[:1] == "d")
		add("content", name, fmt.Sprintf("%+q", file.Text+string(file.Binary)))
		add("mode", name, effectiveMode(file))
		add("owner", name, file.Owner)
		add("writable", name, file.Writable)
		add("noExec", name, file.NoExec)
		add("inMemory", name, file.InMemory)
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
	return slices.DeleteFunc(wanted.differences(gotten), func(d difference) bool { return madeForAnother(want.Pod, d.fact) })
}

// madeForAnother reports whether the fact is about a directory that is only there as another app container's
// subPath or mount point. App containers start in no order, so it may or may not exist yet.
func madeForAnother(pod *v1.Pod, f fact) bool {
	if f.aspect != "file" && !slices.Contains(fileAspects, f.aspect) {
		return false
	}
	own := slices.IndexFunc(pod.Spec.Containers, func(c v1.Container) bool { return c.Name == f.container })
	if own < 0 || slices.ContainsFunc(pod.Spec.Containers[own].VolumeMounts, func(m v1.VolumeMount) bool { return m.MountPath == f.name }) {
		return false
	}
	at := inVolume(pod.Spec.Containers[own], f.name)
	for i, other := range pod.Spec.Containers {
		for _, m := range other.VolumeMounts {
			isEmptyDir := slices.ContainsFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.Name == m.Name && v.EmptyDir != nil })
			if i != own && at != "" && (at == inVolume(other, m.MountPath) || isEmptyDir && at == path.Join(m.Name, m.SubPath)) {
				return true
			}
		}
	}
	return false
}

// inVolume returns "volume/path" for a name that lies below one of the container's mounts.
func inVolume(c v1.Container, name string) (at string) {
	innermost := ""
	for _, m := range c.VolumeMounts {
		if rest, below := strings.CutPrefix(name, m.MountPath+"/"); below && len(m.MountPath) > len(innermost) {
			innermost, at = m.MountPath, path.Join(m.Name, m.SubPath, rest)
		}
	}
	return at
}

func TestOnlyAnotherContainersDirectoriesAreLeftOut(t *testing.T) {
	pod := recorded(t, "random-09").Pod
	assert.True(t, madeForAnother(pod, fact{"app", "file", "/mnt/v0/a"}), "the other's subPath")
	assert.True(t, madeForAnother(pod, fact{"other", "owner", "/mnt/v1/v2"}), "the other's mount point")
	assert.False(t, madeForAnother(pod, fact{"app", "owner", "/mnt/v1/v2"}), "its own mount")
	assert.False(t, madeForAnother(pod, fact{"other", "mode", "/mnt/v1/a"}), "a file of the Secret")
}
