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
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/internal/golden"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun"
)

// carriedOut is all that becomes of a pod under package provider: the back end's request, and
// the parts that the host may take over. If neither does such a part, a finding says so.
type carriedOut struct {
	Request any
	Duties  []any
}

func walk[C any, R any, P interface {
	*R
	Reveal() P
}](t *testing.T, translate func(*plan.Plan, C) (*R, []podbridge.Finding, error), cfg C) []conformance.Support {
	return conformance.Walk(t, func(pod *v1.Pod, opts plan.Options) (*carriedOut, []podbridge.Finding, error) {
		opts.Sources.Images = map[string]plan.ImageFacts{}
		duties := []any{pod.Spec.ActiveDeadlineSeconds, pod.Spec.EphemeralContainers}
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			opts.Sources.Images[c.Image] = plan.ImageFacts{User: "1234", Entrypoint: []string{"/start"}, Digest: "sha256:" + strings.Repeat("0", 64)}
			duties = append(duties, namedPorts(c), c.LivenessProbe, c.ReadinessProbe, c.StartupProbe, c.Lifecycle, c.TerminationMessagePolicy, c.ResizePolicy)
		}
		request, findings, err := plan.Translate(pod, opts, cfg, translate)
		if err != nil {
			return nil, findings, err
		}
		return &carriedOut{P(request).Reveal(), duties}, findings, nil
	})
}

// namedPorts returns what probes and hooks can refer to.
func namedPorts(c v1.Container) map[string]int32 {
	ports := map[string]int32{}
	for _, port := range c.Ports {
		ports[port.Name] = port.ContainerPort
	}
	return ports
}

func TestPageIsCurrent(t *testing.T) {
	columns := []Column{
		{"ECI", walk(t, eci.Translate, eci.Config{})},
		{"Nomad", walk(t, nomad.Translate, nomad.Config{})},
		{"Zun capsule", walk(t, zun.Translate, zun.Config{})},
		{"Zun container", walk(t, zun.TranslatePlain, zun.Config{})},
		{"Docker", walk(t, hyper.Translate, hyper.Config{})},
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
