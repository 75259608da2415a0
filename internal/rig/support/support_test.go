package support

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/internal/golden"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/zun"
)

func TestPageIsCurrent(t *testing.T) {
	columns := []Column{
		{"ECI", conformance.Walk(t, conformance.Adapt(eci.Translate, eci.Config{}))},
		{"Nomad", conformance.Walk(t, conformance.Adapt(nomad.Translate, nomad.Config{}))},
		{"Zun", conformance.Walk(t, conformance.Adapt(zun.Translate, zun.Config{}))},
		{"Docker", conformance.Walk(t, conformance.Adapt(hyper.Translate, hyper.Config{}))},
		{"Hyper.sh", conformance.Walk(t, conformance.Adapt(hyper.Translate, hyper.Config{Dialect: hyper.HyperSh}))},
	}
	require.False(t, t.Failed(), "no page is made from a walk that failed")
	if err := golden.Compare("../../../docs/support.md", Page(columns)); err != nil {
		t.Error(err)
	}
}

func TestPage(t *testing.T) {
	page := Page([]Column{{"X", []conformance.Support{
		{Field: "spec.dnsPolicy", Value: "None", Verdict: conformance.Exact},
		{Field: "spec.containers[0].resources.limits[example.com/gpu]", Verdict: conformance.Refused, Finding: podbridge.Finding{Code: podbridge.CodeNotConfigured}},
		{Field: "spec.containers[0].probe.period", Verdict: conformance.Exact},
		{Field: "spec.containers[0].probe.timeout", Verdict: conformance.Exact},
		{Field: "spec.initContainers[0].probe.period", Verdict: conformance.Exact},
		{Field: "spec.initContainers[0].probe.timeout", Verdict: conformance.Dropped},
		{Field: "spec.volumes[0].name", Verdict: conformance.Dropped},
	}}})
	for _, rows := range []string{
		"| `dnsPolicy: None` | exact |\n",
		"| `probe.*` | exact |\n| `resources.limits[example.com/gpu]` | refused (NotConfigured) |\n",
		"| `probe.timeout` | dropped |\n",
		"| `name` | dropped |\n",
	} {
		assert.Contains(t, page, "|---|---|\n"+rows+"\n")
	}
}
