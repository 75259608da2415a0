package conformance

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
)

// A mismatch is one way in which a request differs from what a kubelet runs.
type mismatch struct {
	// fields decide the value. The first is the one that the message names.
	fields []string
	// word is a regular expression for what a finding on those fields must say, to count.
	word string
	text string
	// absent says that the request has no value at all, which rounding does not explain.
	absent bool
}

func (m mismatch) Error() string { return m.fields[0] + ": " + m.text + ", and no finding says so" }

// toldBy reports whether a finding tells the user of the mismatch.
func (m mismatch) toldBy(f podbridge.Finding) bool {
	switch f.Code {
	case podbridge.CodeNotRenewed, podbridge.CodeAssumed, podbridge.CodeSecretExposed, podbridge.CodeUnconfirmed:
		return false // These say nothing of what a process gets at its start.
	case podbridge.CodeRounded:
		if m.absent {
			return false
		}
	}
	at := func(path string) string { return path }
	if f.Scope == podbridge.ScopeNode {
		at = anyPlace
	}
	if m.absent && f.Severity == podbridge.Dropped && within(f.Field, m.fields[0]) {
		return true
	}
	// Any other remark on the field, or on all of a container, may be about something else.
	names := regexp.MustCompile("(?i)" + m.word).MatchString(f.Field + " " + f.Message)
	return (names || f.Severity == podbridge.Refused || f.Code == podbridge.CodeAltered) && slices.ContainsFunc(m.fields, func(field string) bool {
		return within(at(f.Field), at(field)) || within(at(field), at(f.Field))
	})
}

// A place is a container, and where it stands in its pod.
type place struct {
	*v1.Container
	pod   *v1.Pod
	field string
}

func placeOf(pod *v1.Pod, name string) place {
	named := func(c v1.Container) bool { return c.Name == name }
	if i := slices.IndexFunc(pod.Spec.InitContainers, named); i >= 0 {
		return place{&pod.Spec.InitContainers[i], pod, fmt.Sprintf("spec.initContainers[%d]", i)}
	}
	i := slices.IndexFunc(pod.Spec.Containers, named)
	return place{&pod.Spec.Containers[i], pod, fmt.Sprintf("spec.containers[%d]", i)}
}

// envFields returns the fields that a variable may come from, and whether the pod names it.
func (p place) envFields(name string) (fields []string, named bool) {
	for i, env := range slices.Backward(p.Env) {
		if env.Name == name {
			fields = append(fields, fmt.Sprintf("%s.env[%d]", p.field, i))
		}
	}
	if len(fields) > 0 {
		return fields, true
	}
	if len(p.EnvFrom) > 0 {
		fields = append(fields, p.field+".envFrom")
	}
	return append(fields, "spec.enableServiceLinks", p.field+".env["+name+"]"), false
}

// fileFields returns the volume and the mount that a file is in, or nil unless the volume is made of files.
func (p place) fileFields(file string) (fields []string) {
	longest := ""
	for i, m := range p.VolumeMounts {
		at := path.Join("/", m.MountPath)
		if file != at && !strings.HasPrefix(file, at+"/") || len(at) < len(longest) {
			continue
		}
		longest, fields = at, nil
		j := slices.IndexFunc(p.pod.Spec.Volumes, func(v v1.Volume) bool { return v.Name == m.Name })
		if v := p.pod.Spec.Volumes[j]; v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil || v.Projected != nil {
			fields = []string{fmt.Sprintf("spec.volumes[%d]", j), fmt.Sprintf("%s.volumeMounts[%d]", p.field, i)}
		}
	}
	return fields
}

// An expectation is what a kubelet gives one container.
type expectation struct {
	place
	argv  []string
	env   map[string]string
	files map[string]File
	// view is set for a recording. It lacks the content of a file that the process may not read.
	view *View
}

// argvOf returns what runs in the recordings' image.
func argvOf(command, args []string) []string {
	switch {
	case len(command) > 0:
		return slices.Concat(command, args)
	case len(args) > 0:
		return append([]string{"/reporter"}, args...)
	}
	return []string{"/reporter", "default-arg"}
}

func expectProcess(at place, p Process) expectation {
	return expectation{place: at, argv: argvOf(p.Command, p.Args), env: p.Env, files: p.Files}
}

func expectView(at place, view View) expectation {
	e := expectation{place: at, argv: view.Argv, env: view.Env, files: map[string]File{}, view: &view}
	for name, seen := range view.Files {
		if seen.Mode[0] != '-' {
			continue
		}
		var mode fs.FileMode
		for _, bit := range seen.Mode[1:] {
			if mode <<= 1; bit != '-' {
				mode |= 1
			}
		}
		e.files[name] = File{Data: append([]byte(seen.Text), seen.Binary...), Mode: mode}
	}
	return e
}

func (e expectation) mismatches(containers map[string]Container) []mismatch {
	got, has := containers[e.Name]
	if !has {
		return []mismatch{{fields: []string{e.field + ".name"}, word: "not run", text: "the request lacks the container " + e.Name, absent: true}}
	}
	all := slices.Concat(e.envMismatches(got.Env), e.fileMismatches(got.Files))
	if argv := argvOf(got.Command, got.Args); !slices.Equal(argv, e.argv) {
		fields := []string{e.field + ".command", e.field + ".args"}
		if len(e.Command) == 0 || len(argv) >= len(e.Command) && slices.Equal(argv[:len(e.Command)], e.argv[:len(e.Command)]) {
			slices.Reverse(fields)
		}
		all = append(all, mismatch{fields: fields, word: "entrypoint", text: fmt.Sprintf(
			"a kubelet runs %q, but the request has the command %q and the args %q", e.argv, got.Command, got.Args)})
	}
	if e.view != nil {
		all = slices.Concat(all, e.userMismatches(got), e.limitMismatches(got))
	}
	return all
}

// keysOf returns the keys of both maps, sorted.
func keysOf[V any](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}

func (e expectation) envMismatches(env map[string]string) (all []mismatch) {
	show := func(value string, set bool) string {
		if !set {
			return "not set"
		}
		return strconv.Quote(value)
	}
	for _, name := range keysOf(e.env, env) {
		want, wanted := e.env[name]
		got, has := env[name]
		fields, named := e.envFields(name)
		fromImageOrRuntime := !named && (name == "PATH" || name == "HOME" || name == "HOSTNAME")
		if !wanted {
			slices.Reverse(fields)
		}
		if !fromImageOrRuntime && (want != got || wanted != has) {
			all = append(all, mismatch{fields: fields, word: regexp.QuoteMeta(name), absent: !has, text: fmt.Sprintf(
				"the variable %s is %s on a kubelet, but %s in the request", name, show(want, wanted), show(got, has))})
		}
	}
	return all
}

func (e expectation) fileMismatches(files map[string]File) (all []mismatch) {
	for _, name := range keysOf(e.files, files) {
		fields := e.fileFields(name)
		if fields == nil {
			continue
		}
		want, wanted := e.files[name]
		got, has := files[name]
		add := func(word, format string, args ...any) {
			all = append(all, mismatch{fields: fields, word: word, absent: !has, text: "the file " + name + fmt.Sprintf(format, args...)})
		}
		if wanted != has {
			add("left out", " exists on a kubelet: %t, but in the request: %t", wanted, has)
			continue
		}
		if unread := e.view != nil && len(want.Data) == 0; !unread && !bytes.Equal(want.Data, got.Data) {
			add("content", " holds %q on a kubelet, but %q in the request", want.Data, got.Data)
		}
		if want.Mode != got.Mode {
			fields = append(fields, "spec.securityContext.fsGroup")
			add("mode|permission|can read", " has the mode %#o on a kubelet, but %#o in the request", uint32(want.Mode), uint32(got.Mode))
		}
	}
	return all
}

func (e expectation) userMismatches(got Container) (all []mismatch) {
	own, pod := ptr.Deref(e.SecurityContext, v1.SecurityContext{}), ptr.Deref(e.pod.Spec.SecurityContext, v1.PodSecurityContext{})
	for _, id := range []struct {
		name, word string
		asked, got *int64
		want       int64
	}{
		{"runAsUser", "user", cmp.Or(own.RunAsUser, pod.RunAsUser), got.User, e.view.UID},
		{"runAsGroup", "group", cmp.Or(own.RunAsGroup, pod.RunAsGroup), got.Group, e.view.GID},
	} {
		if id.got == nil && id.asked != nil || id.got != nil && *id.got != id.want {
			all = append(all, mismatch{
				fields: []string{e.field + ".securityContext." + id.name, "spec.securityContext." + id.name}, word: id.word,
				text: fmt.Sprintf("the %s is %d on a kubelet, but %s in the request", id.word, id.want, compact(id.got)),
			})
		}
	}
	if dir := cmp.Or(got.WorkingDir, "/"); path.Clean(dir) != e.view.Dir {
		all = append(all, mismatch{fields: []string{e.field + ".workingDir"}, word: "directory", text: fmt.Sprintf(
			"the working directory is %q on a kubelet, but %q in the request", e.view.Dir, dir)})
	}
	return all
}

func (e expectation) limitMismatches(got Container) (all []mismatch) {
	// A cgroup's limit is "max" if there is none. The CPU quota is for a period of 100 ms.
	limit := func(file string) int64 {
		first, _, _ := strings.Cut(e.view.Limits[file], " ")
		amount, _ := strconv.ParseInt(first, 10, 64)
		return amount
	}
	const pageSize, leastMillicores = 4096, 10
	if got.CPULimit > 0 {
		got.CPULimit = max(got.CPULimit, leastMillicores)
	}
	for _, l := range []struct {
		name, word, unit string
		want, got        int64
	}{
		{"cpu", "cpu|core", "millicores", limit("cpu.max") / 100, got.CPULimit},
		{"memory", "memory", "bytes", limit("memory.max"), got.MemoryLimit / pageSize * pageSize},
	} {
		if l.want == l.got {
			continue
		}
		fields := []string{e.field + ".resources.limits[" + l.name + "]", "spec.resources.limits[" + l.name + "]"}
		if l.want == 0 {
			// A back end that sells sizes may take this limit from any other amount.
			fields = append(fields, e.field+".resources")
		}
		all = append(all, mismatch{fields: fields, word: l.word, absent: l.got == 0, text: fmt.Sprintf(
			"the %s limit is %d %s on a kubelet, but %d in the request, where 0 is none", l.name, l.want, l.unit, l.got)})
	}
	return all
}
