package nomad_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/test/rig/outside"
)

// permissive is a cluster on which as many pods run as can.
var permissive = nomad.Config{
	AllowPrivileged: true, AllowVolumes: true, AllowCapabilities: []string{"all"},
	Devices: map[v1.ResourceName]string{"nvidia.com/gpu": "nvidia/gpu"},
}

var rawExec = nomad.Config{Driver: nomad.DriverRawExec}

func TestGoldenRequests(t *testing.T) {
	conformance.GoldenRequests(t, "testdata/requests", conformance.Adapt(nomad.Translate, permissive))
}

func TestEveryFieldIsAccountedFor(t *testing.T) {
	for name, cfg := range map[string]nomad.Config{
		"default": {}, "permissive": permissive, "bridge": {Network: "bridge"}, "host": {Network: "host"},
		"exec": {Driver: nomad.DriverExec}, "raw_exec": rawExec,
	} {
		t.Run(name, func(t *testing.T) { conformance.Walk(t, conformance.Adapt(nomad.Translate, cfg)) })
	}
}

func TestOrdinaryPodHasNoFindingOfItsOwn(t *testing.T) {
	f := conformance.LoadFixture(t, "admitted")
	_, findings, err := plan.Translate(f.Pod, f.Options, nomad.Config{}, nomad.Translate)
	require.NoError(t, err)
	for _, finding := range findings {
		assert.Equal(t, podbridge.ScopeNode, finding.Scope, finding)
	}

	f.Pod.Spec.Containers[0].Command = []string{"/bin/true"}
	for _, driver := range []string{nomad.DriverExec, nomad.DriverRawExec} {
		_, _, err = plan.Translate(f.Pod, f.Options, nomad.Config{Driver: driver}, nomad.Translate)
		assert.NoError(t, err, driver)
	}
}

// Each refusal names a setting, a kind of volume that Nomad lacks, or a check that it can't make.
func TestCorpus(t *testing.T) {
	pods := outside.Corpus(t)
	for _, p := range pods {
		req, findings, err := plan.Translate(p.Pod, plan.Options{Sources: p.Sources}, nomad.Config{}, nomad.Translate)
		require.Equal(t, req == nil, err != nil, p.Position)
		for _, f := range findings {
			forced := strings.Contains(f.Message, "no volumes of this kind") || strings.HasSuffix(f.Field, ".runAsNonRoot")
			assert.True(t, !f.Refuses() || forced || f.Code == podbridge.CodeNotConfigured, "%v: %v", p.Position, f)
		}
	}
}
