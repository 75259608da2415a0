package eci_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/eci/ecitest"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/test/rig/outside"
)

var translate = conformance.Adapt(eci.Translate, eci.Config{})

func TestGoldenRequests(t *testing.T) {
	conformance.GoldenRequests(t, "testdata/requests", translate)
}

// The walk also shows that whatever is waived, what is left is a request that ECI takes.
func TestEveryFieldIsAccountedFor(t *testing.T) {
	for _, cfg := range []eci.Config{{}, {HostPath: true, InlineVolumes: true, LauncherImage: "example.com/launcher:1", DefaultGPUInstanceType: "ecs.gn6i-c4g1.xlarge", Expansion: eci.ExpansionKubelet}} {
		conformance.Walk(t, func(pod *v1.Pod, opts plan.Options) (*eci.Request, []podbridge.Finding, error) {
			req, findings, err := plan.Translate(pod, opts, cfg, eci.Translate)
			if err == nil {
				deliver(t, req, ecitest.Options{})
				assert.Equal(t, req.Params(), eci.ParamsOf(req.Spec()), "the typed view has it all")
			}
			return req, findings, err
		})
	}
}

func TestProcessesGetWhatAKubeletGivesThem(t *testing.T) {
	for _, mode := range expansionModes {
		compared := 0
		for _, f := range conformance.Fixtures() {
			f.Options.Policy = exposing("").Policy
			req, findings, err := plan.Translate(f.Pod, f.Options, eci.Config{Expansion: mode.told}, eci.Translate)
			inDoubt := slices.ContainsFunc(findings, doubtsExpansion)
			if err != nil || inDoubt {
				assert.False(t, inDoubt && mode.told != eci.ExpansionUnknown, f.Name)
				continue
			}
			group := deliver(t, req, ecitest.Options{Expand: mode.expands})
			for name, want := range f.Want.Containers {
				compared++
				compareProcess(t, f.Name+"/"+name, want, group.Containers[name], strings.NewReplacer(group.IP, conformance.PodIP))
			}
		}
		assert.Greater(t, compared, 50, "%+v", mode)
	}
}

func compareProcess(t *testing.T, name string, want conformance.Process, got ecitest.Container, ip *strings.Replacer) {
	t.Helper()
	words := func(list []string) string { return ip.Replace(strings.Join(slices.Concat(list, []string{""}), "\x00")) }
	assert.Equal(t, words(want.Command), words(got.Command), name)
	assert.Equal(t, words(want.Args), words(got.Args), name)
	// A finding tells of the variables that order a sidecar.
	maps.DeleteFunc(got.Env, func(key, _ string) bool { return strings.HasPrefix(key, "ECI_CONTAINER_") })
	assert.Len(t, got.Env, len(want.Env), name)
	for key, value := range want.Env {
		assert.Contains(t, got.Env, key, name)
		assert.Equal(t, value, ip.Replace(got.Env[key]), "%s: %s", name, key)
	}
	assert.Len(t, got.Files, len(want.Files), name)
	for path, file := range want.Files {
		assert.Equal(t, string(file.Data), string(got.Files[path].Content), "%s: %s", name, path)
		assert.Equal(t, file.Mode, got.Files[path].Mode, "%s: %s", name, path)
	}
}

func TestAnOrdinaryPodHasNoFindingOfItsOwn(t *testing.T) {
	f := conformance.LoadFixture(t, "admitted")
	req, findings, err := translate(f.Pod, f.Options)
	require.NoError(t, err)
	assert.Empty(t, podScope(findings))
	assert.Subset(t, req.Params(), params{"Cpu": "1", "Memory": "2", "DnsPolicy": "None"})
	for name := range req.Params() {
		assert.NotRegexp(t, "Spot|Eip", name, "no spot instance and no public address unless asked for")
	}
}

// noParameter matches the fields that neither CreateContainerGroup nor the launcher has a way for.
var noParameter = regexp.MustCompile(`^spec\.(hostNetwork|hostPID|hostIPC|runtimeClassName)$` +
	`|securityContext\.(seLinuxOptions|fsGroup)$|readinessProbe\.(grpc|httpGet\.httpHeaders)$` +
	`|^spec\.volumes\[\d+\]\.(awsElasticBlockStore|azureDisk|azureFile|cephfs|cinder|csi|fc|flexVolume|flocker|gcePersistentDisk|glusterfs|iscsi|portworxVolume|quobyte|rbd|scaleIO|storageos|vsphereVolume)$`)

func TestCorpus(t *testing.T) {
	pods, accepted := outside.Corpus(t), 0
	for _, p := range pods {
		req, findings, err := translate(p.Pod, plan.Options{Sources: p.Sources, Policy: exposing("").Policy, AssumeReferences: true, LookUpImages: true})
		if err == nil {
			accepted++
			deliver(t, req, ecitest.Options{})
			continue
		}
		require.True(t, slices.ContainsFunc(findings, podbridge.Finding.Refuses), "%s: %v", p.Position, err)
		for _, f := range findings {
			forced := f.Code == podbridge.CodeUnsupported && (noParameter.MatchString(f.Field) || strings.Contains(f.Message, "init container")) ||
				f.Code == podbridge.CodeTooLarge && f.Field == "spec.volumes"
			notGiven := f.Code == podbridge.CodeNotConfigured || f.Code == podbridge.CodeMissingReference && strings.Contains(f.Message, "Claim")
			assert.True(t, !f.Refuses() || forced || notGiven, "%s: %s", p.Position, f)
		}
	}
	t.Logf("%d of %d workloads get a request", accepted, len(pods))
}
