package hyper_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/plan"
)

// parse reads a pod's spec in YAML's flow style.
func parse(t *testing.T, spec string) manifest.Pod {
	t.Helper()
	text := "---\n{apiVersion: v1, kind: Pod, metadata: {name: p, uid: u}, spec: {" + spec + "}}"
	pods, err := manifest.Parse("pod.yaml", []byte(text))
	require.NoError(t, err)
	for _, list := range [][]v1.Container{pods[0].Pod.Spec.InitContainers, pods[0].Pod.Spec.Containers} {
		for i := range list {
			list[i].Image = "app:1"
		}
	}
	return pods[0]
}

// A result is a translation with every refusal waived.
type result struct {
	*hyper.Request
	// findings has "field severity code" for each of pod scope.
	findings []string
}

func (r result) last() container.CreateRequest { return r.Containers[len(r.Containers)-1].Create }

func translate(t *testing.T, cfg hyper.Config, spec string) result {
	t.Helper()
	p := parse(t, spec)
	opts := plan.Options{Sources: p.Sources, Policy: podbridge.Policy{Allow: []string{"spec"}}}
	request, findings, err := plan.Translate(p.Pod, opts, cfg, hyper.Translate)
	require.NoError(t, err)
	r := result{Request: request}
	for _, f := range findings {
		if f.Scope == podbridge.ScopePod {
			r.findings = append(r.findings, fmt.Sprint(strings.TrimPrefix(strings.TrimPrefix(f.Field, "spec."), "containers[0]."), " ", f.Severity, " ", f.Code))
		}
	}
	return r
}

func TestRequests(t *testing.T) {
	conformance.GoldenRequests(t, "testdata/requests", conformance.Adapt(hyper.Translate, hyper.Config{Dialect: hyper.HyperSh}))
}

func TestEveryFieldIsAccountedFor(t *testing.T) {
	conformance.Walk(t, conformance.Adapt(hyper.Translate, hyper.Config{Dialect: hyper.HyperSh}))
}

func TestSmallestSizeThatFits(t *testing.T) {
	for resources, want := range map[string]string{
		"limits: {memory: 1Mi}":                           "s1",
		"limits: {memory: 64Mi, cpu: 1}":                  "s1",
		"limits: {memory: 65Mi}":                          "s2",
		"requests: {memory: 200Mi}":                       "s3",
		"requests: {memory: 1Mi}, limits: {memory: 1Gi}":  "m1",
		"limits: {memory: 64Mi, cpu: 1001m}":              "m2",
		"limits: {memory: 4Gi, cpu: 2}":                   "m3",
		"limits: {memory: 4Gi, cpu: 3}":                   "l1",
		"limits: {memory: 5Gi}":                           "l2",
		"requests: {memory: 1Gi}, limits: {memory: 64Gi}": "l3",
		"": "s4",
	} {
		got := translate(t, hyper.Config{Dialect: hyper.HyperSh}, "containers: [{name: x, resources: {"+resources+"}}]")
		assert.Equal(t, want, got.last().Labels["sh_hyper_instancetype"], resources)
		assert.NotContains(t, fmt.Sprint(got.findings), "refused", resources)
	}
	cfg := hyper.Config{Dialect: hyper.HyperSh, DefaultSize: "l1"}
	got := translate(t, cfg, "containers: [{name: x}]")
	assert.Equal(t, "l1", got.last().Labels["sh_hyper_instancetype"])
	assert.Equal(t, []string{"resources.limits[memory] approximated Defaulted"}, got.findings)
	assert.Empty(t, translate(t, cfg, "containers: [{name: x, resources: {limits: {cpu: 1, memory: 128Mi}}}]").findings)
	assert.Contains(t, translate(t, cfg, "containers: [{name: x, resources: {limits: {cpu: 9}}}]").findings, "resources.limits[cpu] refused Unsupported")
}

func TestHyperShLimits(t *testing.T) {
	var ports, volumes, mounts string
	for i := range 33 {
		ports += fmt.Sprintf("{containerPort: %d, hostPort: %[1]d},", i+1)
	}
	for i := range 5 {
		volumes, mounts = volumes+fmt.Sprintf("{name: v%d},", i), mounts+fmt.Sprintf("{name: v%d, mountPath: /%[1]d},", i)
	}
	got := translate(t, hyper.Config{Dialect: hyper.HyperSh}, "volumes: ["+volumes+"], containers: [{name: x, ports: ["+ports+"], volumeMounts: ["+mounts+"]}]")
	assert.Len(t, got.last().HostConfig.PortBindings, 32)
	assert.Len(t, got.last().Volumes, 4)
	assert.Subset(t, got.findings, []string{"ports[32].hostPort dropped Unsupported", "volumeMounts[4] refused Unsupported"})
}

func TestNamesFitAndDiffer(t *testing.T) {
	pod, seen := parse(t, "containers: [{name: x}]").Pod, map[string]bool{}
	pod.Name = strings.Repeat("long.name-", 25)
	for i := range 11 {
		pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Name: fmt.Sprint(strings.Repeat("c", 60), i), Image: "app:1"})
	}
	for _, pod.Namespace = range []string{strings.Repeat("n", 62) + "a", strings.Repeat("n", 62) + "b"} {
		request, _, err := plan.Translate(pod, plan.Options{}, hyper.Config{Dialect: hyper.HyperSh}, hyper.Translate)
		require.NoError(t, err)
		for _, c := range request.Containers {
			assert.Regexp(t, `^[a-z0-9_-]{1,48}$`, c.Name+"_r99999_end", "the longest that the name can become")
			seen[c.Name] = true
		}
	}
	assert.Len(t, seen, 24)
}
