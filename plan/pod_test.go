package plan_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

func TestHostname(t *testing.T) {
	for spec, want := range map[string][2]string{
		`dnsPolicy: Default`:                             {"web", ""},
		`hostname: h`:                                    {"h", ""},
		`subdomain: s`:                                   {"web", "s.team.svc.cluster.local"},
		`subdomain: s, setHostnameAsFQDN: true`:          {"web.s.team.svc.cluster.local", "s.team.svc.cluster.local"},
		`hostname: h, subdomain: s, hostnameOverride: o`: {"o", ""},
		`hostname: h, hostNetwork: true`:                 {"", ""},
	} {
		p := mustPlan(t, podWith(t, "", spec), objects())
		assert.Equal(t, want, [2]string{p.Hostname.Value, p.Domain.Value}, spec)
	}
	pod := podWith(t, "")
	pod.Name = strings.Repeat("a", 61) + ".-tail"
	assert.Equal(t, strings.Repeat("a", 61), mustPlan(t, pod, objects()).Hostname.Value)
	pod.Spec.Subdomain, pod.Spec.SetHostnameAsFQDN = "s", ptr.To(true)
	assert.Equal(t, []string{"spec.setHostnameAsFQDN Invalid"}, refusals(t, pod, objects()))
}

func TestLabelsAreCopied(t *testing.T) {
	pod := podWith(t, "")
	pod.Labels = map[string]string{"app": "web", "tier": ""}
	p := mustPlan(t, pod, objects())
	clear(pod.Labels)
	assert.Equal(t, map[string]string{"app": "web", "tier": ""}, p.Labels())
}

func TestDNS(t *testing.T) {
	const cluster = "192.0.2.10 | team.svc.cluster.local svc.cluster.local cluster.local | ndots:5"
	const config = `dnsConfig: {nameservers: [192.0.2.10, 192.0.2.2, 192.0.2.3, 192.0.2.4], searches: [x], options: [{name: rotate}, {name: ndots, value: "2"}]}`
	for spec, want := range map[string]string{
		`dnsPolicy: ClusterFirst`: cluster,
		`dnsPolicy: Default`:      " |  | ",
		`hostNetwork: true`:       " |  | ",
		`hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet`: cluster,
		config:                          "192.0.2.10 192.0.2.2 192.0.2.3 | team.svc.cluster.local svc.cluster.local cluster.local x | ndots:2 rotate",
		config + `, dnsPolicy: None`:    "192.0.2.10 192.0.2.2 192.0.2.3 | x | rotate ndots:2",
		config + `, dnsPolicy: Default`: "192.0.2.10 192.0.2.2 192.0.2.3 | x | rotate ndots:2 and the node's",
	} {
		dns := mustPlan(t, podWith(t, "", spec), objects()).DNS
		got := strings.Join(dns.Servers.Value, " ") + " | " + strings.Join(dns.Searches.Value, " ") + " | " + strings.Join(dns.Options.Value, " ")
		if dns.Inherit.Value {
			got += " and the node's"
		}
		assert.Equal(t, want, got, spec)
	}
	assert.Contains(t, brief(leftOver(mustPlan(t, podWith(t, ""), plan.Options{}), nil), podbridge.ScopeNode), "spec.dnsPolicy dropped NotConfigured")
}

func TestResources(t *testing.T) {
	of := func(resources string) plan.Resources {
		return mustPlan(t, podWith(t, "resources: "+resources), objects()).Containers[0].Resources
	}
	r := of(`{limits: {cpu: 300m, memory: 128Mi, example.com/gpu: 2, hugepages-2Mi: 4Mi}}`)
	assert.EqualValues(t, []int64{300, 128 << 20, 30000, 307}, []int64{r.CPURequest.Value, r.MemoryRequest.Value, r.CPUQuota(), r.CPUShares()})
	require.Len(t, r.Extended, 2)
	assert.Equal(t, "spec.containers[0].resources.limits[example.com/gpu]", r.Extended[0].Field.String())

	r = of(`{limits: {cpu: 100u}}`)
	assert.EqualValues(t, []int64{1, 1000, 2}, []int64{r.CPULimit.Value, r.CPUQuota(), r.CPUShares()})
	r = of(`{requests: {cpu: 1e30, memory: 1e30}}`)
	assert.EqualValues(t, []int64{math.MaxInt64, 0, 262144}, []int64{r.MemoryRequest.Value, r.CPUQuota(), r.CPUShares()})
}

func TestInitContainersAndSidecars(t *testing.T) {
	p := mustPlan(t, podOf(t, `{overhead: {cpu: 10m}, initContainers: [
		{name: first, image: i, resources: {limits: {cpu: 3}}},
		{name: side, image: i, restartPolicy: Always, resources: {limits: {cpu: 2, memory: 2}}},
		{name: second, image: i, resources: {limits: {cpu: 2, memory: 1}}}],
		containers: [{name: app, image: i, resources: {limits: {cpu: 1, memory: 4}}}]}`), objects())
	var got []string
	for _, c := range p.AllContainers() {
		got = append(got, c.Name+" "+string(c.Restart.Value))
		assert.Equal(t, c.Name == "side", c.Sidecar.Value)
	}
	assert.Equal(t, []string{"first OnFailure", "side Always", "second OnFailure", "app Always"}, got)
	assert.EqualValues(t, 4000, p.Peak(func(c *plan.Container) int64 { return c.Resources.CPULimit.Value }))
	assert.EqualValues(t, 6, p.Peak(func(c *plan.Container) int64 { return c.Resources.MemoryLimit.Value }))
}

func TestProbesAndHooks(t *testing.T) {
	p := mustPlan(t, podWith(t, `ports: [{name: http, containerPort: 8080}], readinessProbe: {httpGet: {port: http}},
		livenessProbe: {tcpSocket: {port: other, host: h}}, startupProbe: {grpc: {port: 9}, failureThreshold: 30},
		lifecycle: {postStart: {httpGet: {port: http, scheme: HTTPS}}, preStop: {sleep: {seconds: 5}}}`), objects())
	c := p.Containers[0]
	assert.Equal(t, &plan.HTTPAction{Port: 8080, Path: "/"}, c.Readiness.HTTP)
	assert.Equal(t, []time.Duration{0, time.Second, 10 * time.Second}, []time.Duration{c.Readiness.InitialDelay.Value, c.Readiness.Timeout.Value, c.Readiness.Period.Value})
	assert.False(t, c.Ports[0].HostPort.Set())
	assert.Nil(t, c.Liveness)
	assert.True(t, c.PostStart.HTTP.HTTPS.Value)
	assert.Equal(t, 5*time.Second, *c.PreStop.Sleep)
	assert.Equal(t, []string{
		"spec.containers[0].lifecycle.postStart refused Unsupported",
		"spec.containers[0].lifecycle.preStop refused Unsupported",
		"spec.containers[0].livenessProbe.tcpSocket.port dropped Ignored",
		"spec.containers[0].readinessProbe refused Unsupported",
		"spec.containers[0].startupProbe.failureThreshold dropped Unsupported",
	}, brief(leftOver(p, func(t *plan.Tracker) { t.Done(c.Startup.Field) }), podbridge.ScopePod))
}

func TestAContainersSecurityOverridesThePods(t *testing.T) {
	p := mustPlan(t, podOf(t, `{securityContext: {runAsUser: 1, runAsNonRoot: true}, containers: [{name: a, image: i}, {name: b, image: i},
		{name: root, image: i, securityContext: {runAsUser: 0, runAsNonRoot: false}}]}`), objects())
	a, root := p.Containers[0].Security, p.Containers[2].Security
	assert.EqualValues(t, 1, a.User.Value)
	assert.True(t, root.User.Set())
	assert.False(t, root.NonRoot.Set())
	assert.Equal(t, []string{"spec.securityContext.runAsNonRoot refused Unsupported", "spec.securityContext.runAsUser refused Unsupported"},
		brief(leftOver(p, func(t *plan.Tracker) { t.Done(a.User.Field, root.User.Field) }), podbridge.ScopePod), "b's user is left over")
}

func TestInvalidPods(t *testing.T) {
	const app, dir = "spec.containers[0]", `volumes: [{name: v}]`
	for _, c := range []struct{ container, spec, field string }{
		{`env: [{name: "A=B"}]`, "", app + ".env[0]"},
		{`env: [{name: A, value: "a\0"}]`, "", app + ".env[0]"},
		{`env: [{name: A, valueFrom: {}}]`, "", app + ".env[0].valueFrom"},
		{`env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.labels}}}]`, "", app + ".env[0].valueFrom.fieldRef.fieldPath"},
		{`args: [a, "\0"]`, "", app + ".args[1]"},
		{`imagePullPolicy: always`, "", app + ".imagePullPolicy"},
		{`ports: [{containerPort: 65536}]`, "", app + ".ports[0].containerPort"},
		{`resources: {requests: {cpu: 2}, limits: {cpu: 1}}`, "", app + ".resources.requests[cpu]"},
		{`resources: {limits: {memory: -1}}`, "", app + ".resources.limits[memory]"},
		{`securityContext: {runAsUser: 0, runAsNonRoot: true}`, "", app + ".securityContext.runAsNonRoot"},
		{`resources: {limits: {Memory: 1Gi}}`, "", app + ".resources.limits[Memory]"},
		{`resources: {requests: {cpus: 1}}`, "", app + ".resources.requests[cpus]"},
		{`resources: {limits: {example.com/gpu: 500m}}`, "", app + ".resources.limits[example.com/gpu]"},
		{`livenessProbe: {exec: {command: [a]}, tcpSocket: {port: 1}}`, "", app + ".livenessProbe"},
		{`lifecycle: {preStop: {exec: {command: [a]}, sleep: {seconds: 1}}}`, "", app + ".lifecycle.preStop"},
		{`livenessProbe: {}`, "", app + ".livenessProbe"},
		{`volumeMounts: [{name: w, mountPath: /w}]`, dir, app + ".volumeMounts[0].name"},
		{`volumeMounts: [{name: v, mountPath: /w}, {name: v, mountPath: /w}]`, dir, app + ".volumeMounts[1]"},
		{`volumeMounts: [{name: v, mountPath: /w}], volumeDevices: [{name: v, devicePath: /w/}]`, dir, app + ".volumeDevices[0]"},
		{`volumeMounts: [{name: v, mountPath: /w, subPath: ` + strings.Repeat("x", 256) + `}]`, dir, app + ".volumeMounts[0].subPath"},
		{`volumeMounts: [{name: v, mountPath: /w}]`, `volumes: [{name: v, emptyDir: {medium: memory}}]`, "spec.volumes[0].emptyDir.medium"},
		{`livenessProbe: {httpGet: {port: 1, scheme: https}}`, "", app + ".livenessProbe.httpGet.scheme"},
		{`securityContext: {procMount: unmasked}`, "", app + ".securityContext.procMount"},
		{`terminationMessagePolicy: Logs`, "", app + ".terminationMessagePolicy"},
		{"", `securityContext: {supplementalGroupsPolicy: strict}`, "spec.securityContext.supplementalGroupsPolicy"},
		{`volumeMounts: [{name: v, mountPath: /w, subPathExpr: "$(NONE)"}]`, dir, app + ".volumeMounts[0].subPathExpr"},
		{`volumeMounts: [{name: v, mountPath: /w}]`, `volumes: [{name: v, secret: {secretName: keys, defaultMode: 644}}]`, "spec.volumes[0].secret.defaultMode"},
		{`volumeMounts: [{name: v, mountPath: /w}]`, `volumes: [{name: v, configMap: {name: conf, items: [{key: a, path: x}, {key: b, path: x/z}, {key: b, path: x-z}]}}]`, "spec.volumes[0].configMap.items[1]"},
		{"", `volumes: [{name: ../v}]`, "spec.volumes[0].name"},
		{"", `initContainers: [{name: app, image: i}]`, app + ".name"},
		{"", `initContainers: [{name: i}]`, "spec.initContainers[0].image"},
		{"", `restartPolicy: never`, "spec.restartPolicy"},
		{"", `dnsPolicy: None`, "spec.dnsConfig.nameservers"},
		{"", `dnsConfig: {searches: ["a\nnameserver x"]}`, "spec.dnsConfig.searches[0]"},
		{"", `hostAliases: [{ip: x}]`, "spec.hostAliases[0].ip"},
	} {
		pod := podWith(t, c.container, strings.TrimPrefix(c.spec+", hostPID: false", ", "))
		assert.Equal(t, []string{c.field + " Invalid"}, refusals(t, pod, objects()))
	}
	assert.Equal(t, []string{"spec.containers Invalid"}, refusals(t, &v1.Pod{}, objects()))
}

func TestAnImageNameThatAKubeletRejectsIsReported(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("0", 64)
	for image, valid := range map[string]bool{
		"app": true, "example.com:5000/team/app:1.2-RC1": true, "example.com/a__b--c" + digest: true, "app:_1_": true,
		"example.com/app:": false, "/app:1": false, "example.com//app": false, ":1": false, "example.com/App:1": false,
		"app:${TAG}": false, "<image>": false, "https://example.com/app": false, "app:1.0+build": false,
	} {
		pod := podWith(t, "")
		pod.Spec.Containers[0].Image = image
		var want []string
		if !valid {
			want = []string{"spec.containers[0].image approximated Unconfirmed"}
		}
		assert.Equal(t, want, brief(leftOver(mustPlan(t, pod, objects()), nil), podbridge.ScopePod), image)
	}
}

func TestTheNodesIPIsASetting(t *testing.T) {
	p := mustPlan(t, podWith(t, `env: [{name: A, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}]`), objects())
	findings := leftOver(p, func(t *plan.Tracker) { t.Done(p.Containers[0].Env[0].Field) })
	assert.Equal(t, []string{"spec.containers[0].env[0].valueFrom.fieldRef refused NotConfigured"}, brief(findings, podbridge.ScopePod))
}

func TestInvalidOptions(t *testing.T) {
	for node, want := range map[string]string{
		`ip: x`: "node.ip", `clusterDNS: [dns]`: "node.clusterDNS[0]", `apiServer: "https://host"`: "node.apiServer",
		`defaultResources: {cpu: -1}`: "node.defaultResources[cpu]",
	} {
		_, err := plan.New(podWith(t, ""), plan.Options{Node: *parse[plan.Node](t, node)})
		require.ErrorIs(t, err, podbridge.ErrInvalid)
		require.ErrorContains(t, err, want)
	}
	_, err := plan.New(podWith(t, ""), plan.Options{Policy: podbridge.Policy{Allow: []string{"spec.hostNetwrok"}}})
	require.ErrorIs(t, err, podbridge.ErrInvalid)
	_, err = plan.New(nil, plan.Options{})
	require.ErrorIs(t, err, podbridge.ErrInvalid)
}
