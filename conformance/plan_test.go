package conformance

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

func TestPlanAgreesWithFixtures(t *testing.T) {
	for _, f := range Fixtures() {
		t.Run(f.Name, func(t *testing.T) { checkPlan(t, f) })
	}
}

func TestFixturesAreCopies(t *testing.T) {
	f := LoadFixture(t, "env-from")
	f.Pod.Name, f.Options.Sources.ConfigMaps[0].Data["LEVEL"] = "changed", "changed"
	f = LoadFixture(t, "env-from")
	assert.Equal(t, "env-from", f.Pod.Name)
	assert.Equal(t, "info", f.Options.Sources.ConfigMaps[0].Data["LEVEL"])
}

func checkPlan(t *testing.T, f Fixture) {
	p, err := plan.New(f.Pod, f.Options)
	if f.Want.Containers == nil {
		var refusal *podbridge.Error
		require.ErrorAs(t, err, &refusal)
		assert.Equal(t, f.Want.Missing != "", refusal.Kind == podbridge.ErrMissingReference)
		assert.NoError(t, checkRefusal(f.Want, outcome{findings: refusal.Findings}))
		return
	}
	require.NoError(t, err)
	got := map[string]Process{}
	for _, c := range p.AllContainers() {
		got[c.Name] = process(c)
	}
	assert.Empty(t, cmp.Diff(f.Want.Containers, got, cmpopts.EquateEmpty()), "-kubelet +plan")

	_, doc, err := readFixture(f.Name)
	require.NoError(t, err)
	known := facts(p)
	known["qos"] = string(status.Compute(f.Pod, status.Observation{}, f.Pod.CreationTimestamp.Time).QOSClass)
	for name, want := range doc.Facts {
		require.Contains(t, known, name)
		assert.Equal(t, want, known[name], name)
	}
}

func process(c *plan.Container) Process {
	p := Process{Command: filled(c.Command.Value...), Args: filled(c.Args.Value...), Env: map[string]string{}, Files: map[string]File{}}
	for _, env := range c.Env {
		p.Env[env.Name] = filled(env.Value)[0]
	}
	for _, m := range c.Mounts {
		for _, file := range m.Files() {
			mode := file.Mode.Value
			if file.Owner.Set() {
				mode = file.Owner.Value.Mode
			}
			p.Files[path.Join(m.Path, file.Path)] = File{Data: []byte(file.Content.Reveal()), Mode: fs.FileMode(mode)}
		}
	}
	return p
}

// filled returns the texts as a process gets them, once the pod has its address.
func filled(texts ...plan.Text) []string {
	all := make([]string, len(texts))
	for i, text := range texts {
		for _, piece := range text.Pieces() {
			all[i] += piece.Literal.Reveal() + map[string]string{"status.podIP": PodIP}[piece.FieldPath]
		}
	}
	return all
}

// words joins what word makes of each item, but for the empty ones.
func words[T any](items []T, word func(T) string) string {
	var all []string
	for _, item := range items {
		if w := word(item); w != "" {
			all = append(all, w)
		}
	}
	return strings.Join(all, " ")
}

// facts puts the rest of a plan in the words of the fixtures.
func facts(p *plan.Plan) map[string]string {
	all := map[string]string{
		"hostname":      p.Hostname.Value,
		"restartPolicy": string(p.RestartPolicy.Value),
		"gracePeriod":   p.GracePeriod.Value.String(),
		"nameservers":   strings.Join(p.DNS.Servers.Value, " "),
		"searches":      strings.Join(p.DNS.Searches.Value, " "),
		"dnsOptions":    strings.Join(p.DNS.Options.Value, " "),
		"hostAliases":   words(p.HostAliases.Value, func(a v1.HostAlias) string { return a.IP + "=" + strings.Join(a.Hostnames, ",") }),
		"requests":      amounts(requestsOf(p)),
	}
	for _, v := range p.Volumes {
		all["volume."+v.Name] = volumeFact(v)
	}
	for _, c := range p.AllContainers() {
		for name, fact := range containerFacts(c) {
			all[c.Name+"."+name] = fact
		}
	}
	return all
}

func containerFacts(c *plan.Container) map[string]string {
	r := c.Resources
	all := map[string]string{
		"workingDir":    c.WorkingDir.Value,
		"restartPolicy": string(c.Restart.Value),
		"pullPolicy":    string(c.PullPolicy.Value),
		"user":          fmt.Sprintf("%d:%d", c.Security.User.Value, c.Security.Group.Value),
		"cpu":           fmt.Sprintf("quota=%d shares=%d", r.CPUQuota(), r.CPUShares()),
		"requests":      amounts(resourceList(r.CPURequest, r.MemoryRequest, r.StorageRequest, r.Extended)),
		"limits":        amounts(resourceList(r.CPULimit, r.MemoryLimit, r.StorageLimit, r.Extended)),
		"logins":        words(c.Credentials, func(l plan.Credential) string { return l.Username.Reveal() + "=" + l.Password.Reveal() }),
		"ports": words(c.Ports, func(p plan.Port) string {
			return strings.TrimPrefix(fmt.Sprintf("%d:%d/%s", p.HostPort.Value, p.Port, p.Protocol), "0:")
		}),
		"readOnlyMounts": words(c.Mounts, func(m plan.Mount) string { return map[bool]string{true: m.Path}[m.ReadOnly.Value] }),
	}
	for name, p := range map[string]*plan.Probe{"livenessProbe": c.Liveness, "readinessProbe": c.Readiness, "startupProbe": c.Startup} {
		if p != nil {
			all[name] = fmt.Sprintf("%s timeout=%v period=%v success=%d failure=%d",
				actionFact(p.Action), p.Timeout.Value, p.Period.Value, p.SuccessThreshold.Value, p.FailureThreshold.Value)
		}
	}
	for name, hook := range map[string]*plan.Hook{"postStart": c.PostStart, "preStop": c.PreStop} {
		if hook != nil {
			all[name] = actionFact(hook.Action)
		}
	}
	return all
}

func actionFact(a plan.Action) string {
	switch {
	case a.HTTP != nil:
		return fmt.Sprintf("%s %d %s", map[bool]string{false: "HTTP", true: "HTTPS"}[a.HTTP.HTTPS.Value], a.HTTP.Port, a.HTTP.Path)
	case a.TCP != nil:
		return fmt.Sprint("tcp ", a.TCP.Port)
	case a.GRPC != nil:
		return fmt.Sprint("grpc ", a.GRPC.Port)
	}
	return "exec " + strings.Join(filled(a.Exec...), " ")
}

func volumeFact(v *plan.Volume) string {
	switch {
	case v.Claim != nil:
		return "claim " + v.Claim.Name + " " + v.Claim.Volume.Name
	case v.NFS != nil:
		return "nfs " + v.NFS.Server + ":" + v.NFS.Path
	case v.HostPath != nil:
		return "hostPath " + v.HostPath.Path
	case v.EmptyDir != nil && v.EmptyDir.Memory.Value:
		return "emptyDir memory " + resource.NewQuantity(v.EmptyDir.SizeLimit.Value, resource.BinarySI).String()
	}
	return v.Kind
}

func resourceList(cpu, memory, storage plan.Part[int64], extended []plan.Extended) v1.ResourceList {
	list := v1.ResourceList{
		v1.ResourceCPU:              *resource.NewMilliQuantity(cpu.Value, resource.DecimalSI),
		v1.ResourceMemory:           *resource.NewQuantity(memory.Value, resource.BinarySI),
		v1.ResourceEphemeralStorage: *resource.NewQuantity(storage.Value, resource.BinarySI),
	}
	for _, e := range extended {
		list[e.Name] = *resource.NewQuantity(e.Amount, resource.DecimalSI)
	}
	return list
}

// requestsOf returns the pod's own requests, or else the most that its containers need at once.
func requestsOf(p *plan.Plan) v1.ResourceList {
	cpu := max(p.Resources.CPURequest.Value, p.Peak(func(c *plan.Container) int64 { return c.Resources.CPURequest.Value }))
	memory := max(p.Resources.MemoryRequest.Value, p.Peak(func(c *plan.Container) int64 { return c.Resources.MemoryRequest.Value }))
	return v1.ResourceList{
		v1.ResourceCPU:    *resource.NewMilliQuantity(cpu, resource.DecimalSI),
		v1.ResourceMemory: *resource.NewQuantity(memory, resource.BinarySI),
	}
}

func amounts(list v1.ResourceList) string {
	return words(slices.Sorted(maps.Keys(list)), func(name v1.ResourceName) string {
		if amount := list[name]; !amount.IsZero() {
			return string(name) + "=" + amount.String()
		}
		return ""
	})
}
