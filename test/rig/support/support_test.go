package support

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/internal/golden"
	"github.com/podbridge/podbridge/internal/newer"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun"
)

// walk gives the adapter facts about every image, as a node does.
func walk[C, R any](t *testing.T, translate func(*plan.Plan, C) (*R, []podbridge.Finding, error), cfg C) []conformance.Support {
	return conformance.Walk(t, func(pod *v1.Pod, opts plan.Options) (*R, []podbridge.Finding, error) {
		opts.Sources.Images = map[string]plan.ImageFacts{}
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			opts.Sources.Images[c.Image] = plan.ImageFacts{User: "1234", Entrypoint: []string{"/start"}, Digest: "sha256:" + strings.Repeat("0", 64)}
		}
		return plan.Translate(pod, opts, cfg, translate)
	})
}

func TestPageIsCurrent(t *testing.T) {
	if !newer.Complete() {
		t.Skip("the page has fields that this k8s.io/api lacks")
	}
	columns := []Column{
		{"ECI", walk(t, eci.Translate, eci.Config{})},
		{"Nomad", walk(t, nomad.Translate, nomad.Config{})},
		{"Zun capsule", walk(t, zun.Translate, zun.Config{})},
		{"Zun container", walk(t, zun.TranslatePlain, zun.Config{})},
		{"Docker", walk(t, docker.Translate, docker.Config{})},
		{"Hyper.sh", walk(t, hyper.Translate, hyper.Config{Dialect: hyper.HyperSh})},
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
		{Field: "spec.volumes[0].rbd", Verdict: conformance.Refused},
		{Field: "spec.volumes[0].zfs", Verdict: conformance.Refused},
	}}, {"Y", []conformance.Support{
		{Field: "spec.volumes[0].rbd", Verdict: conformance.Refused},
		{Field: "spec.volumes[0].zfs", Verdict: conformance.Refused},
	}}})
	assert.Contains(t, page, "\nOn every back end, refused: `rbd`, `zfs`.\n")
	for _, rows := range []string{
		"| `dnsPolicy: None` | exact |  |\n",
		"| `probe.*` | exact |  |\n| `resources.limits[example.com/gpu]` | refused (NotConfigured) |  |\n",
		"| `probe.timeout` | dropped |  |\n",
		"| `name` | dropped |  |\n",
	} {
		assert.Contains(t, page, "|---|---|\n"+rows+"\n")
	}
}
