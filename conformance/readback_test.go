package conformance

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

type containers = map[string]Container

func asItIs(request containers) (containers, error) { return request, nil }

// adapter returns a translator that is right but for what mangle does, and that gives these findings.
func adapter(mangle func(*Container), findings ...podbridge.Finding) Translator[containers] {
	return func(pod *v1.Pod, opts plan.Options) (containers, []podbridge.Finding, error) {
		p, err := plan.New(pod, opts)
		if refusal := new(podbridge.Error); errors.As(err, &refusal) {
			return nil, refusal.Findings, err
		}
		request := containers{}
		for _, c := range p.AllContainers() {
			given := process(c)
			out := Container{
				Command: given.Command, Args: given.Args, Env: given.Env, Files: given.Files, WorkingDir: c.WorkingDir.Value,
				CPULimit: c.Resources.CPULimit.Value, MemoryLimit: c.Resources.MemoryLimit.Value,
			}
			if out.CPULimit == 0 {
				out.CPULimit = p.Resources.CPULimit.Value
			}
			if out.MemoryLimit == 0 {
				out.MemoryLimit = p.Resources.MemoryLimit.Value
			}
			if c.Security.User.Set() {
				out.User = ptr.To(c.Security.User.Value)
			}
			if c.Security.Group.Set() {
				out.Group = ptr.To(c.Security.Group.Value)
			}
			mangle(&out)
			request[c.Name] = out
		}
		return request, findings, err
	}
}

// failures returns what ReadBack would fail the test with.
func failures(cases []readBackCase, tr Translator[containers]) string {
	var all []string
	for _, c := range cases {
		if err := readBack(c, tr, asItIs); err != nil {
			all = append(all, err.Error())
		}
	}
	return strings.Join(all, "\n")
}

func TestReadBackPassesASoundAdapter(t *testing.T) { ReadBack(t, adapter(func(*Container) {}), asItIs) }

func eachFile(change func(*File)) func(*Container) {
	return func(c *Container) {
		for name, file := range c.Files {
			change(&file)
			c.Files[name] = file
		}
	}
}

// expandAgain is what a back end does that expands $(VAR) itself.
func expandAgain(text string, env map[string]string) string {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		text = strings.ReplaceAll(text, "$("+name+")", env[name])
	}
	return text
}

func TestReadBackCatchesBrokenAdapters(t *testing.T) {
	cases := readBackCases()
	for _, c := range []struct {
		fault  string
		mangle func(*Container)
		says   string
	}{
		{"swaps command and args", func(c *Container) { c.Command, c.Args = c.Args, c.Command }, `spec.containers\[0].command: a kubelet runs`},
		{"joins the args", func(c *Container) {
			if len(c.Args) > 1 {
				c.Args = []string{strings.Join(c.Args, " ")}
			}
		}, `spec.containers\[0].args: a kubelet runs`},
		{"loses a variable", func(c *Container) {
			maps.DeleteFunc(c.Env, func(_, value string) bool { return value == "" })
		}, `spec.containers\[0].env\[\d]: the variable \w+ is "" on a kubelet, but not set`},
		{"loses the service links", func(c *Container) {
			delete(c.Env, "KUBERNETES_PORT")
		}, `spec.enableServiceLinks: the variable KUBERNETES_PORT`},
		{"adds a variable", func(c *Container) { c.Env["EXTRA"] = "1" }, `the variable EXTRA is not set on a kubelet`},
		{"expands $(VAR) twice in env", func(c *Container) {
			env := maps.Clone(c.Env)
			for name, value := range env {
				c.Env[name] = expandAgain(value, env)
			}
		}, `spec.containers\[0].env\[\d]: the variable \w+ is ".*\$\(`},
		{"expands $(VAR) twice in args", func(c *Container) {
			for i, arg := range c.Args {
				c.Args[i] = expandAgain(arg, c.Env)
			}
		}, `spec.containers\[0].args: a kubelet runs .*\$\(`},
		{"gives files the wrong mode", eachFile(func(f *File) { f.Mode = 0o644 }), `spec.volumes\[\d]: the file \S+ has the mode 0\d+ on a kubelet, but 0644`},
		{"takes files for text", eachFile(func(f *File) { f.Data = []byte(strings.ToValidUTF8(string(f.Data), "?")) }), `spec.volumes\[\d]: the file \S+ holds`},
		{"loses the files", func(c *Container) { c.Files = nil }, `spec.volumes\[\d]: the file \S+ exists on a kubelet`},
		{"drops the memory limit", func(c *Container) { c.MemoryLimit = 0 }, `spec.containers\[0].resources.limits\[memory]: .* but 0`},
		{"drops the CPU limit", func(c *Container) { c.CPULimit = 0 }, `spec.containers\[0].resources.limits\[cpu]: .* but 0`},
		{"runs as root", func(c *Container) { c.User = nil }, `spec.containers\[0].securityContext.runAsUser: `},
		{"takes the user for the group", func(c *Container) { c.Group = c.User }, `spec.containers\[0].securityContext.runAsGroup: `},
		{"drops the working directory", func(c *Container) { c.WorkingDir = "" }, `spec.containers\[0].workingDir: `},
	} {
		t.Run(c.fault, func(t *testing.T) { assert.Regexp(t, c.says, failures(cases, adapter(c.mangle))) })
	}

	sound := adapter(func(*Container) {})
	assert.Contains(t, failures(cases, func(pod *v1.Pod, opts plan.Options) (containers, []podbridge.Finding, error) {
		pod = pod.DeepCopy()
		pod.Spec.InitContainers = nil
		return sound(pod, opts)
	}), "spec.initContainers[0].name: the request lacks the container")
}

func TestOnlyAFindingThatTellsOfAMismatchExcusesIt(t *testing.T) {
	cases := slices.DeleteFunc(readBackCases(), func(c readBackCase) bool { return c.name != "recording/resources-limits" })
	require.Len(t, cases, 1)
	const limit, pod, node = "spec.containers[0].resources.limits[memory]", podbridge.ScopePod, podbridge.ScopeNode
	for _, c := range []struct {
		field   string
		scope   podbridge.Scope
		code    podbridge.Code
		message string
		excuses bool
	}{
		{limit, pod, podbridge.CodeUnsupported, "It is not enforced.", true},
		{"spec.containers[0].resources", node, podbridge.CodeUnsupported, "Memory is not limited.", true},
		{limit, pod, podbridge.CodeRounded, "It is rounded up.", false},
		{"spec.containers[0].resources", node, podbridge.CodeDiffers, "CPU is shared.", false},
		{"spec.containers[0].resources.limits[cpu]", pod, podbridge.CodeUnsupported, "It is not enforced.", false},
		{"spec.containers[0]", pod, podbridge.CodeDiffers, "It differs.", false},
	} {
		f := podbridge.Finding{Field: c.field, Scope: c.scope, Code: c.code, Severity: podbridge.Approximated, Message: c.message}
		assert.Equal(t, c.excuses, failures(cases, adapter(func(c *Container) { c.MemoryLimit = 0 }, f)) == "", "%v", f)
	}
}
