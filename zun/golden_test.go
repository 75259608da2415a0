package zun_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun"
)

// permissive is a cloud on which as many of the fixtures run as can.
var permissive = zun.Config{Entrypoints: map[string][]string{"example.com/app": {}}, EmptyDirGiB: 1, InitContainersWork: true}

// withSecrets waives their exposure, so that the golden files show where they go.
func withSecrets[R any](translate conformance.Translator[R]) conformance.Translator[R] {
	return func(pod *v1.Pod, opts plan.Options) (R, []podbridge.Finding, error) {
		opts.Policy.Allow = []string{"SecretExposed"}
		return translate(pod, opts)
	}
}

func TestGoldenRequests(t *testing.T) {
	conformance.GoldenRequests(t, "testdata/requests", withSecrets(conformance.Adapt(zun.Translate, permissive)))
}

func TestGoldenManifests(t *testing.T) {
	conformance.GoldenManifests(t, "testdata/pods", conformance.Adapt(zun.Translate, zun.Config{}))
}

func TestGoldenPlainRequests(t *testing.T) {
	conformance.GoldenRequests(t, "testdata/plain", withSecrets(conformance.Adapt(zun.TranslatePlain, zun.Config{})))
}

func TestEveryFieldIsAccountedFor(t *testing.T) {
	docker := permissive
	docker.Driver = zun.Docker
	for name, cfg := range map[string]zun.Config{"default": {}, "docker": docker} {
		t.Run(name, func(t *testing.T) { conformance.Walk(t, conformance.Adapt(zun.Translate, cfg)) })
	}
	t.Run("as a node chooses", func(t *testing.T) { conformance.Walk(t, conformance.Adapt(zun.TranslatePod, zun.Config{})) })
	t.Run("plain", func(t *testing.T) { conformance.Walk(t, conformance.Adapt(zun.TranslatePlain, zun.Config{})) })
}

// Each fixture that runs gets the argv and env that a kubelet would give it.
func TestFixturesRunAsOnAKubelet(t *testing.T) {
	ran := 0
	for _, f := range conformance.Fixtures() {
		req, _, err := withSecrets(conformance.Adapt(zun.Translate, permissive))(f.Pod, f.Options)
		if err != nil {
			continue
		}
		ran++
		var wire struct {
			Template struct {
				Spec map[string]json.RawMessage
			}
		}
		require.NoError(t, json.Unmarshal(marshal(t, req.Reveal()), &wire))
		seen := 0
		for _, list := range []string{"initContainers", "containers"} {
			var containers []struct {
				Name string
				Args []string
				Env  map[string]string
			}
			if raw := wire.Template.Spec[list]; raw != nil {
				require.NoError(t, json.Unmarshal(raw, &containers))
			}
			for _, c := range containers {
				want := f.Want.Containers[c.Name]
				assert.Equal(t, append(append([]string{}, want.Command...), want.Args...), append([]string{}, c.Args...), f.Name)
				if len(want.Env)+len(c.Env) > 0 {
					assert.Equal(t, want.Env, c.Env, f.Name)
				}
				seen++
			}
		}
		assert.Equal(t, len(f.Pod.Spec.InitContainers)+len(f.Pod.Spec.Containers), seen, f.Name)
	}
	assert.Greater(t, ran, 30)
}

func TestAnOrdinaryPodRuns(t *testing.T) {
	f := conformance.LoadFixture(t, "admitted")
	f.Options.Node.ClusterDNS = []string{"198.51.100.10"}
	req, findings, err := plan.Translate(f.Pod, f.Options, zun.Config{}, zun.Translate)
	require.NoError(t, err)
	assert.Empty(t, req.Template.Spec.Volumes)
	assert.Equal(t, zun.Requests{CPU: 1, MemoryMiB: 2048}, req.Template.Spec.Containers[0].Resources.Requests)

	fields := map[podbridge.Scope][]string{}
	for _, finding := range findings {
		fields[finding.Scope] = append(fields[finding.Scope], finding.Field)
	}
	assert.Equal(t, []string{"spec.containers[0].resources.limits[cpu]"}, fields[podbridge.ScopePod], "Zun has no CPU cap")
	assert.Subset(t, fields[podbridge.ScopeNode], []string{"spec.dnsPolicy", "spec.restartPolicy", "spec.volumes[0].projected"})

	f.Pod.Spec.Containers[0].Resources = v1.ResourceRequirements{}
	f.Options.Policy.Strict = true
	_, _, err = plan.Translate(f.Pod, f.Options, zun.Config{}, zun.Translate)
	assert.NoError(t, err)
}

func TestRequestJSONIsSorted(t *testing.T) {
	pod := podFrom(t, `
  initContainers: [{name: first, image: app}]
  containers:
    - {name: app, image: "app:1", args: [a], env: [{name: A}], ports: [{containerPort: 80}], stdin: true, tty: true, workingDir: /,
       resources: {limits: {cpu: 1, memory: 1Gi}}, volumeMounts: [{name: tmp, mountPath: /tmp}]}
  volumes: [{name: tmp}]`)
	req, _, err := plan.Translate(pod, plan.Options{}, zun.Config{Driver: zun.Docker, EmptyDirGiB: 1, AvailabilityZone: "east", InitContainersWork: true}, zun.Translate)
	require.NoError(t, err)
	var generic any
	require.NoError(t, json.Unmarshal(marshal(t, req), &generic))
	assert.Equal(t, string(marshal(t, generic)), string(marshal(t, req)))
	assert.False(t, strings.Contains(string(marshal(t, req)), "null"))
}

func marshal(t *testing.T, value any) []byte {
	t.Helper()
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return data
}
