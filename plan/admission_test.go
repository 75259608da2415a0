package plan_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// finish returns the refusal of an adapter that runs the containers and takes what more takes.
func finish(p *plan.Plan, more func(*plan.Tracker)) *podbridge.Error {
	t := p.Track()
	for _, c := range p.AllContainers() {
		t.Done(c.Field, c.Image.Field, p.HostNetwork.Field, p.HostIPC.Field)
	}
	more(t)
	_, err := t.Finish()
	var refusal *podbridge.Error
	errors.As(err, &refusal)
	return refusal
}

func TestSysctlsOnASharedKernel(t *testing.T) {
	opts := objects()
	opts.Node.AllowedUnsafeSysctls = []string{"kernel.msg*", "net/core/somaxconn"}
	opts.Policy.Allow = []string{"spec.securityContext"}
	for _, tc := range []struct{ name, spec, sentAs string }{
		{"net/ipv4/ip_unprivileged_port_start", "hostIPC: true", "net.ipv4.ip_unprivileged_port_start"},
		{"kernel.msgmax", "hostNetwork: true", "kernel.msgmax"},
		{"net.core.somaxconn", "hostIPC: false", "net.core.somaxconn"},
		{"kernel.shmmax", "hostIPC: false", ""},
		{"vm.swappiness", "hostIPC: false", ""},
		{"net.ipv4.tcp_syncookies", "hostNetwork: true", ""},
		{"kernel.shm_rmid_forced", "hostIPC: true", ""},
	} {
		pod := podWith(t, "", tc.spec, `securityContext: {sysctls: [{name: `+tc.name+`, value: "1"}]}`)
		var sent []v1.Sysctl
		refusal := finish(mustPlan(t, pod, opts), func(t *plan.Tracker) { sent = t.SharedKernelSysctls() })
		if tc.sentAs != "" {
			assert.Nil(t, refusal, tc.name)
			assert.Equal(t, []v1.Sysctl{{Name: tc.sentAs, Value: "1"}}, sent)
			continue
		}
		require.NotNil(t, refusal, "no policy waives %s", tc.name)
		assert.Equal(t, "SysctlForbidden", refusal.Reason)
		assert.Empty(t, sent)
	}
	opts.Node.AllowedUnsafeSysctls = []string{"vm.*"}
	assert.ErrorContains(t, opts.Validate(), "node.allowedUnsafeSysctls[0]")
}

func TestAPodForAnotherSystemIsRejectedAsOnAKubelet(t *testing.T) {
	refusal := finish(mustPlan(t, podWith(t, "", "os: {name: windows}"), objects()), func(*plan.Tracker) {})
	require.NotNil(t, refusal)
	assert.Equal(t, "PodOSNotSupported", refusal.Reason)
}

func TestOnlyCapabilitiesThatAKubeletGrantsAreAdded(t *testing.T) {
	p := mustPlan(t, podWith(t, "securityContext: {capabilities: {add: [CAP_SYS_ADMIN, chown, NET_ADMIN, KILL], drop: [CHOWN, CAP_KILL]}}"), objects())
	security := p.Containers[0].Security
	assert.Equal(t, []string{"NET_ADMIN", "KILL"}, security.AddCapabilities.Value)
	findings := leftOver(p, func(t *plan.Tracker) { t.Done(security.AddCapabilities.Field, security.DropCapabilities.Field) })
	assert.Equal(t, []string{
		"spec.containers[0].securityContext.capabilities.add[0] dropped Ignored",
		"spec.containers[0].securityContext.capabilities.drop[1] approximated Differs",
	}, brief(findings, podbridge.ScopePod))
}

func TestTheRestrictedWaiverHoldsOnlyWherePodsAreMachines(t *testing.T) {
	const confined = "securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}"
	restricted := podWith(t, confined, "securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}")
	opts := objects()
	refusal := finish(mustPlan(t, restricted, opts), (*plan.Tracker).OwnMachine)
	require.NotNil(t, refusal)
	assert.Equal(t, []string{podbridge.AllowRestricted}, podbridge.Waivers(refusal.Findings))

	opts.Policy.Allow = []string{podbridge.AllowRestricted}
	p := mustPlan(t, restricted, opts)
	assert.Nil(t, finish(p, (*plan.Tracker).OwnMachine))
	for _, f := range leftOver(p, (*plan.Tracker).OwnMachine) {
		assert.Equal(t, f.Scope == podbridge.ScopePod, f.Waived, f.Field)
	}
	assert.NotNil(t, finish(p, func(*plan.Tracker) {}), "on a shared kernel")
	for _, beyond := range []string{"capabilities: {add: [SYS_ADMIN]}", "runAsUser: 5", "seccompProfile: {type: Localhost, localhostProfile: a}"} {
		assert.NotNil(t, finish(mustPlan(t, podWith(t, "securityContext: {"+beyond+"}"), opts), (*plan.Tracker).OwnMachine), beyond)
	}
}

func TestRunAsNonRootGoesByTheImagesUser(t *testing.T) {
	pod := podWith(t, "securityContext: {runAsNonRoot: true}")
	check := func(opts plan.Options) (*plan.Plan, *podbridge.Error) {
		p := mustPlan(t, pod, opts)
		return p, finish(p, func(t *plan.Tracker) { t.CheckNonRoot(p.Containers[0]) })
	}
	opts := objects()
	p, refusal := check(opts)
	require.ErrorIs(t, refusal, podbridge.ErrRefused, "a host that looks up no images")
	assert.Empty(t, plan.MissingImages(p, refusal.Findings))

	opts.LookUpImages = true
	p, refusal = check(opts)
	require.ErrorIs(t, refusal, podbridge.ErrMissingReference)
	assert.Equal(t, p.Containers, plan.MissingImages(p, refusal.Findings))

	for user, runs := range map[string]bool{"1000": true, "1000:0": true, "": false, "0:1000": false, "root": false, "nobody": false} {
		opts.Sources.Images = map[string]plan.ImageFacts{"app:1": {User: user}}
		_, refusal := check(opts)
		assert.Equal(t, runs, refusal == nil, "user %q", user)
	}
}

func TestAnImageIsPinnedToItsDigest(t *testing.T) {
	facts := &plan.ImageFacts{Digest: "sha256:ab"}
	for image, want := range map[string]string{
		"app": "app@sha256:ab", "app:1": "app@sha256:ab", "example.com:5000/app": "example.com:5000/app@sha256:ab",
		"example.com:5000/app:1@sha256:cd": "example.com:5000/app@sha256:ab",
	} {
		assert.Equal(t, want, facts.Pin(image))
	}
	assert.Equal(t, "app:1", (*plan.ImageFacts)(nil).Pin("app:1"))
}

func TestHostsFile(t *testing.T) {
	const aliases, added = "hostAliases: [{ip: 192.0.2.7, hostnames: [a, b]}]", "\n# Entries added by HostAliases.\n192.0.2.7\ta\tb\n"
	p := mustPlan(t, podWith(t, "", aliases, "subdomain: sub", "setHostnameAsFQDN: true"), objects())
	assert.Equal(t, "# Kubernetes-managed hosts file.\n127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"+
		"fe00::0\tip6-localnet\nfe00::0\tip6-mcastprefix\nfe00::1\tip6-allnodes\nfe00::2\tip6-allrouters\n"+
		"10.0.0.5\tweb.sub.team.svc.cluster.local\tweb\n"+added, p.HostsFile([]string{"10.0.0.5"}, "unused"))

	p = mustPlan(t, podWith(t, "", aliases, "hostNetwork: true"), objects())
	assert.Equal(t, "# Kubernetes-managed hosts file (host network).\n127.0.0.1 node\n"+added, p.HostsFile(nil, "127.0.0.1 node\n"))
}

func TestWhatOnlyAClusterFillsInIsAssumed(t *testing.T) {
	opts := objects()
	opts.Sources.Services = []*v1.Service{parse[v1.Service](t, "{metadata: {name: db}, spec: {ports: [{port: 5432}]}}")}
	p := mustPlan(t, podWith(t, `args: ["$(DB_SERVICE_HOST):$(DB_SERVICE_PORT)", "$(CACHE_SERVICE_HOST)", "$(OTHER)"],
		env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}], volumeMounts: [{name: v, mountPath: /d, subPathExpr: $(NODE)/logs}]`,
		"volumes: [{name: v}]"), opts)
	c := p.Containers[0]
	assert.Equal(t, []string{"assumed:5432", "$(CACHE_SERVICE_HOST)", "$(OTHER)"}, revealed(c.Args.Value))
	assert.Equal(t, "assumed/logs", c.Mounts[0].SubPath.Value)
	findings := brief(leftOver(p, nil), podbridge.ScopePod)
	assert.Subset(t, findings, []string{
		"spec.containers[0].args[0] approximated Assumed", "spec.containers[0].args[1] approximated Assumed",
		"spec.containers[0].env[0].valueFrom.fieldRef approximated Assumed",
	})
	assert.NotContains(t, findings, "spec.containers[0].args[2] approximated Assumed")
}

func TestUnreachableToleration(t *testing.T) {
	for tolerations, want := range map[string]*time.Duration{
		"[{key: other, operator: Exists}]":         ptr.To(300 * time.Second),
		"[{operator: Exists, effect: NoSchedule}]": ptr.To(300 * time.Second),
		"[{operator: Exists}]":                     nil,
		"[{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 20}]": ptr.To(20 * time.Second),
	} {
		assert.Equal(t, want, mustPlan(t, podWith(t, "", "tolerations: "+tolerations), objects()).UnreachableToleration, tolerations)
	}
}
