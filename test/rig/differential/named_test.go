package differential

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
)

// An aspect is named by a finding that is on one of its fields, and whose message has one of its
// words. Both are regular expressions. The field is one of the pod's spec, of the container that
// differs, or of the mount and volume that hold the file.
var aspects = map[string]struct{ fields, words string }{
	"argv":         {`command|args`, `.`},
	"env":          {`env|enableServiceLinks`, ``},
	"dir":          {`workingDir`, `.`},
	"uid":          {`runAsUser`, `.`},
	"gid":          {`runAsGroup|runAsUser`, `group`},
	"groups":       {`supplementalGroups|fsGroup|runAsGroup|runAsUser`, `group`},
	"capabilities": {`capabilities|privileged`, `capabilit|NET_RAW`},
	"NoNewPrivs":   {`allowPrivilegeEscalation`, `.`},
	"Seccomp":      {`seccompProfile`, `.`},
	"firstProcess": {`shareProcessNamespace|hostPID`, `.`},
	"hostname":     {`hostname|subdomain|setHostnameAsFQDN`, `host ?name`},
	"hosts":        {`hostAliases|hostname|subdomain|hostNetwork`, `/etc/hosts`},
	"resolver":     {`dnsPolicy|dnsConfig`, `.`},
	"sysctl":       {`sysctls`, ``},
	"cpu.max":      {`resources`, `cpu|core`},
	"memory.max":   {`resources`, `memory`},
	"mount":        {`volume`, ``},
	"file":         {`volume|terminationMessagePath`, `absent|missing|left out|mount point`},
	"content":      {`volume`, `content|bytes|can't read|unreadable`},
	"mode":         {`volume|fsGroup|terminationMessagePath`, `mode|permission`},
	"owner":        {`volume|fsGroup|terminationMessagePath`, `owne|belong`},
	"writable":     {`volume|fsGroup|readOnlyRootFilesystem`, `writ|read-only`},
	"noExec":       {`volume`, `noexec|execut`},
	"inMemory":     {`volume`, `disk|in memory|tmpfs`},
	"status":       {`restartPolicy`, ``},
	"readiness":    {`Probe|readinessGates`, `ready|readiness|started`},
	"message":      {`terminationMessage`, `.`},
	"imageID":      {`image`, `imageID|digest`},
}

// excusesNothing holds the codes that say nothing of what a process sees at its start, or that a kubelet does the same.
var excusesNothing = []podbridge.Code{podbridge.CodeIgnored, podbridge.CodeNotRenewed, podbridge.CodeAssumed}

// namedBy returns the finding that tells the user of the difference.
func namedBy(d difference, pod *v1.Pod, findings []podbridge.Finding) (podbridge.Finding, bool) {
	aspect := aspects[d.aspect]
	if aspect.words == "" {
		// The message must have the very name, or a variable's prefix such as NOMAD_.
		aspect.words = regexp.QuoteMeta(d.name)
		if prefix, _, ok := strings.Cut(d.name, "_"); ok && d.aspect == "env" {
			aspect.words += `|\b` + regexp.QuoteMeta(prefix) + `_(\W|$)`
		}
	}
	fields, words := regexp.MustCompile(aspect.fields), regexp.MustCompile("(?i)"+aspect.words)
	for _, f := range findings {
		// A finding on a whole container, or the whole spec, is on all of its fields.
		onField := fields.MatchString(f.Field) || whole.MatchString(f.Field) && aspect.words != "."
		// A finding on one limit names the resource in its field.
		_, limit, _ := strings.Cut(f.Field, ".resources.limits")
		if onField && words.MatchString(f.Message+limit) && !slices.Contains(excusesNothing, f.Code) && concerns(f, d, pod) {
			return f, true
		}
	}
	return podbridge.Finding{}, false
}

var (
	whole = regexp.MustCompile(`^spec(\.(initC|c)ontainers(\[\d+])?)?$`)
	place = regexp.MustCompile(`^spec\.(volumes\[\d+]|(initC|c)ontainers\[\d+](\.volumeMounts\[\d+])?)`)
)

// concerns reports false for a finding on another container, mount or volume than the one that differs.
// One of node scope is given once for all of them.
func concerns(f podbridge.Finding, d difference, pod *v1.Pod) bool {
	at := place.FindString(f.Field)
	if at == "" || f.Scope == podbridge.ScopeNode || d.container == "" {
		return true
	}
	var own []string
	for i, c := range containers(pod) {
		if c.Name != d.container {
			continue
		}
		path := fmt.Sprintf("spec.initContainers[%d]", i)
		if i >= len(pod.Spec.InitContainers) {
			path = fmt.Sprintf("spec.containers[%d]", i-len(pod.Spec.InitContainers))
		}
		own = append(own, path)
		for j, m := range c.VolumeMounts {
			if under(d.name, m.MountPath) {
				volume := slices.IndexFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.Name == m.Name })
				own = append(own, fmt.Sprintf("%s.volumeMounts[%d]", path, j), fmt.Sprintf("spec.volumes[%d]", volume))
			}
		}
	}
	return slices.Contains(own, at)
}

func TestOnlyAFindingThatTellsOfADifferenceNamesIt(t *testing.T) {
	pod := recorded(t, "mount-nested").Pod
	mode := fact{"app", "mode", "/etc/app/level"}
	for _, tc := range []struct {
		fact           fact
		field, message string
		want           bool
	}{
		{mode, "spec.volumes[0].configMap.defaultMode", "The mode is always 0644.", true},
		{mode, "spec.volumes[2].emptyDir", "The mode is always 0644.", false},
		{mode, "spec.volumes[0].configMap", "The files are on disk.", false},
		{mode, "spec.containers[0].image", "The mode of the pull is another.", false},
		{fact{"app", "env", "NOMAD_DC"}, "spec.containers[0].env", "Nomad adds NOMAD_* variables.", true},
		{fact{"app", "env", "HOME"}, "spec.containers[0].env", "Nomad adds NOMAD_* variables.", false},
		{fact{"app", "cpu.max", ""}, "spec.resources.limits[cpu]", "This limit is not enforced.", true},
		{fact{"app", "cpu.max", ""}, "spec.resources.limits[memory]", "This limit is not enforced.", false},
		{fact{"app", "argv", ""}, "spec.containers[0]", "It differs.", false},
		{fact{"app", "argv", ""}, "spec.containers[1].args", "It differs.", false},
	} {
		f := podbridge.Finding{Field: tc.field, Message: tc.message, Code: podbridge.CodeDiffers, Scope: podbridge.ScopePod}
		_, named := namedBy(difference{fact: tc.fact}, pod, []podbridge.Finding{f})
		assert.Equal(t, tc.want, named, "%v by %v", tc.fact, f)
	}
}

func TestEveryAspectCanBeNamed(t *testing.T) {
	all := facts{}
	for _, r := range recordings() {
		all.addStatus(r.Status)
		for name, view := range r.Containers {
			all.addView(name, view)
		}
	}
	for f := range all {
		assert.Contains(t, aspects, f.aspect)
	}
}
