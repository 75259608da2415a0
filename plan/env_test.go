package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

func TestEnv(t *testing.T) {
	for name, c := range map[string]struct {
		container string
		want      map[string]string
	}{
		"empty is set":            {`env: [{name: A}]`, map[string]string{"A": ""}},
		"the last duplicate wins": {`env: [{name: A, value: "1"}, {name: A, value: "$(A)2"}]`, map[string]string{"A": "12"}},
		"only earlier ones are seen": {
			`env: [{name: A, value: "$(B)"}, {name: B, value: b}, {name: C, value: "$(A)$(B)"}]`,
			map[string]string{"A": "$(B)", "B": "b", "C": "$(B)b"},
		},
		"envFrom in order, unexpanded, without binaryData, with stringData": {
			`envFrom: [{configMapRef: {name: conf}}, {secretRef: {name: keys}}, {prefix: P_, configMapRef: {name: conf}}]`,
			map[string]string{"a": "hunter2-a", "b": "$(a) {{ID}}", "c": "hunter2-c", "P_a": "from-conf", "P_b": "$(a) {{ID}}"},
		},
		"env over envFrom": {
			`env: [{name: a, value: "$(a)!"}], envFrom: [{configMapRef: {name: conf}}]`,
			map[string]string{"a": "from-conf!", "b": "$(a) {{ID}}"},
		},
		"an optional miss keeps the earlier value": {
			`envFrom: [{secretRef: {name: none, optional: true}}], env: [{name: A, value: kept},
			 {name: A, valueFrom: {configMapKeyRef: {name: conf, key: none, optional: true}}},
			 {name: B, valueFrom: {secretKeyRef: {name: none, key: a, optional: true}}}]`,
			map[string]string{"A": "kept"},
		},
		"links are seen, and can be replaced": {
			`env: [{name: API, value: "$(KUBERNETES_SERVICE_HOST)"}, {name: KUBERNETES_PORT, value: mine}]`,
			map[string]string{"API": "192.0.2.1", "KUBERNETES_PORT": "mine"},
		},
		"resources round up": {
			`resources: {limits: {cpu: 250m, memory: 1025Ki}}, env: [
			 {name: CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu}}},
			 {name: MILLI, valueFrom: {resourceFieldRef: {resource: requests.cpu, divisor: 1m}}},
			 {name: MIB, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}},
			 {name: DISK, valueFrom: {resourceFieldRef: {resource: requests.ephemeral-storage}}},
			 {name: HUGE, valueFrom: {resourceFieldRef: {resource: limits.hugepages-2Mi}}}]`,
			map[string]string{"CORES": "1", "MILLI": "250", "MIB": "2", "DISK": "0", "HUGE": "0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := mustPlan(t, podWith(t, c.container), objects())
			assert.Equal(t, c.want, envOf(p.Containers[0], plan.Text.Reveal))
		})
	}
}

func TestDownwardEnv(t *testing.T) {
	opts := objects()
	opts.Node.Name, opts.Node.IP = "virtual", "192.0.2.7"
	for fieldPath, want := range map[string]string{
		"metadata.name": "web", "metadata.namespace": "team", "metadata.uid": "u-1",
		"metadata.labels['a.b/c']": "label", "metadata.labels['none']": "", "metadata.annotations['n']": "note",
		"spec.nodeName": "virtual", "spec.serviceAccountName": "default",
		"status.hostIP": "192.0.2.7", "status.hostIPs": "192.0.2.7",
	} {
		pod := podWith(t, fmt.Sprintf(`env: [{name: A, valueFrom: {fieldRef: {fieldPath: %q}}}]`, fieldPath))
		pod.UID, pod.Labels, pod.Annotations = "u-1", map[string]string{"a.b/c": "label"}, map[string]string{"n": "note"}
		assert.Equal(t, map[string]string{"A": want}, envOf(mustPlan(t, pod, opts).Containers[0], plan.Text.Reveal), fieldPath)
	}
}

func TestAnAbsentLimitInEnv(t *testing.T) {
	const env = `env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]`
	const field = "spec.containers[0].env[0].valueFrom.resourceFieldRef "
	check := func(pod *v1.Pod, node string, want map[string]string, findings ...string) {
		t.Helper()
		p := mustPlan(t, pod, plan.Options{Node: *parse[plan.Node](t, node)})
		assert.Equal(t, want, envOf(p.Containers[0], plan.Text.Reveal))
		assert.Equal(t, findings, brief(leftOver(p, func(t *plan.Tracker) {
			t.Done(p.Resources.CPULimit.Field)
			for _, v := range p.Containers[0].Env {
				t.Done(v.Field)
			}
		}), podbridge.ScopePod))
	}
	check(podWith(t, env, `resources: {limits: {cpu: 3}}`), `{allocatable: {cpu: 8}}`, map[string]string{"A": "3"})
	check(podWith(t, env), `{allocatable: {cpu: 8}, defaultResources: {cpu: 2}}`, map[string]string{"A": "8"})
	check(podWith(t, env), `{defaultResources: {cpu: 2}}`, map[string]string{"A": "2"}, field+"approximated Defaulted")
	check(podWith(t, env), `{}`, map[string]string{}, field+"refused NotConfigured")
}

func TestSecrecySpreadsThroughExpansion(t *testing.T) {
	p := mustPlan(t, podWith(t, `args: ["--key=$(URL)", "$(OPEN)", "$$(KEY)"], env: [
		{name: KEY, valueFrom: {secretKeyRef: {name: keys, key: a}}},
		{name: OPEN, valueFrom: {configMapKeyRef: {name: conf, key: a}}},
		{name: URL, value: "db://$(KEY)@host"}]`), objects())
	c := p.Containers[0]
	assert.Equal(t, map[string]string{"KEY": plan.Redacted, "OPEN": "from-conf", "URL": plan.Redacted}, envOf(c, plan.Text.String))
	assert.Equal(t, []string{"--key=db://hunter2-a@host", "from-conf", "$(KEY)"}, revealed(c.Args.Value))
	assert.Equal(t, "[[redacted] from-conf $(KEY)]", fmt.Sprint(c.Args.Value))
	assert.Equal(t, "bad URL [redacted]", p.Scrub("bad URL db://hunter2-a@host"))
}

func TestThePodIPIsAGap(t *testing.T) {
	pod := podWith(t, `args: ["--bind=$(ADDR)"], env: [
		{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}, {name: ADDR, value: "$(IP):80"}]`)
	pod.Status.PodIP = "192.0.2.99"
	p := mustPlan(t, pod, objects())
	c := p.Containers[0]
	arg := c.Args.Value[0]
	assert.Equal(t, "--bind=$(status.podIP):80", arg.String())
	assert.Equal(t, []plan.Piece{{Literal: plan.PlainText("--bind=")}, {FieldPath: "status.podIP"}, {Literal: plan.PlainText(":80")}}, arg.Pieces())
	assert.False(t, arg.Equal(plan.PlainText(arg.Reveal())))

	takeEnv := func(t *plan.Tracker) {
		t.Done(c.Args.Field)
		for _, v := range c.Env {
			t.Done(v.Field)
		}
	}
	assert.Equal(t, []string{
		"spec.containers[0].args[0] refused Unsupported",
		"spec.containers[0].env[0].valueFrom.fieldRef refused Unsupported",
		"spec.containers[0].env[1] refused Unsupported",
	}, brief(leftOver(p, takeEnv), podbridge.ScopePod))
	assert.Empty(t, brief(leftOver(p, func(t *plan.Tracker) {
		takeEnv(t)
		t.Done(arg.Deferred())
		for _, v := range c.Env {
			t.Done(v.Value.Deferred())
		}
	}), podbridge.ScopePod))
}

func TestResolvedEnvIsNotExpandedTwice(t *testing.T) {
	opts := objects()
	opts.EnvResolved = true
	c := mustPlan(t, podWith(t, `args: ["$(B)", "$$"], env: [{name: A, value: pa$$word}, {name: B, value: "$(A)"}]`), opts).Containers[0]
	assert.Equal(t, map[string]string{"A": "pa$$word", "B": "$(A)"}, envOf(c, plan.Text.Reveal))
	assert.Len(t, c.Env, 2, "the host has added the links")
	assert.True(t, c.Env[0].Value.Secret())
	assert.Equal(t, []string{"$(A)", "$"}, revealed(c.Args.Value))
}

func TestMissingReferences(t *testing.T) {
	pod := podWith(t, `envFrom: [{secretRef: {name: late}}], volumeMounts: [{name: v, mountPath: /v, subPathExpr: "$(FROM_LATE)"}],
		env: [{name: A, valueFrom: {configMapKeyRef: {name: conf, key: bin}}}]`,
		`volumes: [{name: v, configMap: {name: absent, items: [{key: k, path: p}]}}]`)
	assert.Equal(t, []string{
		"spec.containers[0].envFrom[0].secretRef MissingReference",
		"spec.containers[0].env[0].valueFrom.configMapKeyRef MissingReference",
		"spec.volumes[0].configMap MissingReference",
	}, refusals(t, pod, objects()))
	_, err := plan.New(pod, objects())
	require.ErrorIs(t, err, podbridge.ErrMissingReference)
	require.ErrorContains(t, err, `Secret "late"`)
	require.ErrorContains(t, err, `ConfigMap "conf" has no key "bin"`)

	p := mustPlan(t, pod, plan.Options{AssumeReferences: true})
	assert.Equal(t, map[string]string{"A": "assumed"}, envOf(p.Containers[0], plan.Text.Reveal))
	assert.Contains(t, brief(leftOver(p, nil), podbridge.ScopePod), "spec.containers[0].envFrom[0].secretRef approximated Assumed")
}

func TestObjectsOfThePodsNamespaceCount(t *testing.T) {
	// Enough objects and references that both the scan and the index are used.
	var opts plan.Options
	var env []string
	want := map[string]string{}
	for i := range 12 {
		for _, namespace := range []string{"team", "", "other"} {
			opts.Sources.ConfigMaps = append(opts.Sources.ConfigMaps, nil,
				parse[v1.ConfigMap](t, fmt.Sprintf(`{metadata: {name: c%d, namespace: %q}, data: {k: "in %s"}}`, i, namespace, namespace)))
		}
		env = append(env, fmt.Sprintf(`{name: V%d, valueFrom: {configMapKeyRef: {name: c%d, key: k}}}`, i, i))
		want[fmt.Sprint("V", i)] = "in team"
	}
	pod := podWith(t, "env: ["+strings.Join(env, ", ")+"]")
	assert.Equal(t, want, envOf(mustPlan(t, pod, opts).Containers[0], plan.Text.Reveal))
	pod.Namespace = "elsewhere"
	assert.Equal(t, "in ", envOf(mustPlan(t, pod, opts).Containers[0], plan.Text.Reveal)["V11"])
}

func TestServiceLinks(t *testing.T) {
	opts := plan.Options{Sources: plan.Sources{Services: *parse[[]*v1.Service](t, `[
		{metadata: {name: kubernetes, namespace: default}, spec: {clusterIP: 10.0.0.1, ports: [{port: 443}]}},
		{metadata: {name: my-db, namespace: team}, spec: {clusterIP: "fd00::5", ports: [{name: sql-rw, port: 5432}, {port: 53, protocol: UDP}]}},
		{metadata: {name: headless, namespace: team}, spec: {clusterIP: None, ports: [{port: 1}]}},
		{metadata: {name: far, namespace: other}, spec: {clusterIP: 10.0.0.3, ports: [{port: 1}]}}]`)}}
	lines := func(pod *v1.Pod) (all []string) {
		for _, v := range mustPlan(t, pod, opts).Containers[0].Env {
			all = append(all, v.Name+"="+v.Value.Reveal())
		}
		return all
	}
	api := []string{
		"KUBERNETES_PORT=tcp://10.0.0.1:443", "KUBERNETES_PORT_443_TCP=tcp://10.0.0.1:443", "KUBERNETES_PORT_443_TCP_ADDR=10.0.0.1",
		"KUBERNETES_PORT_443_TCP_PORT=443", "KUBERNETES_PORT_443_TCP_PROTO=tcp", "KUBERNETES_SERVICE_HOST=10.0.0.1", "KUBERNETES_SERVICE_PORT=443",
	}
	assert.Equal(t, api, lines(podWith(t, "", "enableServiceLinks: false")))
	assert.Equal(t, append(api[:7:7],
		"MY_DB_PORT=tcp://[fd00::5]:5432",
		"MY_DB_PORT_53_UDP=udp://[fd00::5]:53", "MY_DB_PORT_53_UDP_ADDR=fd00::5", "MY_DB_PORT_53_UDP_PORT=53", "MY_DB_PORT_53_UDP_PROTO=udp",
		"MY_DB_PORT_5432_TCP=tcp://[fd00::5]:5432", "MY_DB_PORT_5432_TCP_ADDR=fd00::5", "MY_DB_PORT_5432_TCP_PORT=5432", "MY_DB_PORT_5432_TCP_PROTO=tcp",
		"MY_DB_SERVICE_HOST=fd00::5", "MY_DB_SERVICE_PORT=5432", "MY_DB_SERVICE_PORT_SQL_RW=5432",
	), lines(podWith(t, "")))

	opts.Node.APIServer = "api.example.com:6443"
	assert.Subset(t, lines(podWith(t, "")), []string{"KUBERNETES_SERVICE_HOST=api.example.com", "KUBERNETES_SERVICE_PORT=6443"})
}
