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

func mounting(t testing.TB, source, mount string, spec ...string) *v1.Pod {
	t.Helper()
	return podWith(t, "resources: {limits: {cpu: 2}}, env: [{name: DIR, value: d}], volumeMounts: [{name: v, mountPath: /v, "+mount+"}]",
		append(spec, "volumes: [{name: v, "+source+"}]")...)
}

func listing(files []plan.File) (lines []string) {
	for _, f := range files {
		line := fmt.Sprintf("%s %o %q", f.Path, f.Mode.Value, f.Content.Reveal())
		if f.Content.Secret() {
			line += " secret"
		}
		if owner := f.Owner.Value; f.Owner.Set() {
			line += fmt.Sprintf(" or %d:%d %o", owner.UID, owner.GID, owner.Mode)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestFiles(t *testing.T) {
	const nested = `configMap: {name: conf, items: [{key: a, path: d/x}, {key: a, path: d/e/z}, {key: a, path: d-x}, {key: a, path: dd}]}`
	const token = `projected: {sources: [{serviceAccountToken: {path: t, audience: vault}}]}`
	for name, c := range map[string]struct {
		source, mount, security string
		want                    []string
	}{
		"data and binaryData": {source: `configMap: {name: conf}`, want: []string{`a 644 "from-conf"`, `b 644 "$(a) {{ID}}"`, `bin 644 "\x00\xff"`}},
		"stringData on top":   {source: `secret: {secretName: keys, optional: true}`, want: []string{`a 644 "hunter2-a" secret`, `c 644 "hunter2-c" secret`}},
		"items and modes": {
			source: `configMap: {name: conf, defaultMode: 0755, items: [{key: a, path: ./x//y}, {key: bin, path: z, mode: 0}]}`,
			want:   []string{`x/y 755 "from-conf"`, `z 0 "\x00\xff"`},
		},
		"optional object": {source: `secret: {secretName: none, optional: true, items: [{key: a, path: a}]}`},
		"optional key":    {source: `configMap: {name: conf, optional: true, items: [{key: none, path: "n"}, {key: a, path: a}]}`, want: []string{`a 644 "from-conf"`}},
		"a later source wins": {
			source: `projected: {defaultMode: 0440, sources: [{secret: {name: keys}}, {configMap: {name: conf, items: [{key: a, path: a}]}}]}`,
			want:   []string{`a 440 "from-conf"`, `c 440 "hunter2-c" secret`},
		},
		"downward": {
			source: `downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}, {path: name, fieldRef: {fieldPath: metadata.name}},
				{path: cpu, resourceFieldRef: {containerName: app, resource: limits.cpu, divisor: 1m}}]}`,
			want: []string{`cpu 644 "2000"`, `labels 644 "a=\"say \\\"hi\\\"\"\nb=\"2\""`, `name 644 "web"`},
		},
		"subPath of a file":      {source: nested, mount: `subPath: d/x`, want: []string{`. 644 "from-conf"`}},
		"subPath of a directory": {source: nested, mount: `subPathExpr: "$(DIR)/"`, want: []string{`e/z 644 "from-conf"`, `x 644 "from-conf"`}},
		"subPath of nothing":     {source: nested, mount: `subPath: none`},
		"fsGroup": {
			source: `secret: {secretName: keys, items: [{key: a, path: a, mode: 0400}]}`, security: `fsGroup: 7`,
			want: []string{`a 400 "hunter2-a" secret or 0:7 440`},
		},
		"an item's user":       {source: `configMap: {name: conf, defaultUser: 4, items: [{key: a, path: a, user: 5}]}`, want: []string{`a 644 "from-conf" or 5:0 644`}},
		"a token":              {source: token, want: []string{`t 644 "jwt" secret`}},
		"a token with a user":  {source: token, security: `runAsUser: 9`, want: []string{`t 644 "jwt" secret or 9:0 600`}},
		"a token with a group": {source: token, security: `fsGroup: 7`, want: []string{`t 644 "jwt" secret or 0:7 640`}},
	} {
		t.Run(name, func(t *testing.T) {
			pod, opts := mounting(t, c.source, c.mount, "securityContext: {"+c.security+"}"), objects()
			pod.Labels, opts.Sources.Tokens = map[string]string{"b": "2", "a": `say "hi"`}, map[string]string{"vault": "jwt"}
			mount := mustPlan(t, pod, opts).Containers[0].Mounts[0]
			assert.Equal(t, c.want, listing(mount.Files()))
			assert.True(t, mount.ReadOnly.Value)
		})
	}
}

func TestPathsStayInTheirVolume(t *testing.T) {
	opts := objects()
	opts.Policy.Allow = []string{"spec", "PathEscape"}
	for _, escape := range []string{"/etc/passwd", "..", "../x", "a/../../x", "a/../b"} {
		assert.Equal(t, []string{"spec.volumes[0].configMap.items[0] PathEscape"},
			refusals(t, mounting(t, `configMap: {name: conf, items: [{key: a, path: "`+escape+`"}]}`, ""), opts), escape)
		assert.Equal(t, []string{"spec.containers[0].volumeMounts[0].subPath PathEscape"},
			refusals(t, mounting(t, `emptyDir: {}`, `subPath: "`+escape+`"`), opts), escape)

		pod := mounting(t, `emptyDir: {}`, `subPathExpr: "$(DIR)"`)
		pod.Spec.Containers[0].Env[0].Value = escape
		assert.Equal(t, []string{"spec.containers[0].volumeMounts[0].subPathExpr PathEscape"}, refusals(t, pod, opts), escape)
	}
	opts.Sources.ConfigMaps[0].Data = map[string]string{"..data": ""}
	assert.Equal(t, []string{"spec.volumes[0].configMap PathEscape"}, refusals(t, mounting(t, `configMap: {name: conf}`, ""), opts))
}

func TestASecretPathNeedsTheOperatorsLeave(t *testing.T) {
	pod, opts := mounting(t, `emptyDir: {}`, `subPathExpr: "$(a)"`), objects()
	pod.Spec.Containers[0].EnvFrom = *parse[[]v1.EnvFromSource](t, `[{secretRef: {name: keys}}]`)
	p := mustPlan(t, pod, opts)
	assert.NotContains(t, p.Containers[0].Mounts[0].SubPath.Value, "hunter2")
	assert.Contains(t, brief(leftOver(p, nil), podbridge.ScopePod), "spec.containers[0].volumeMounts[0].subPathExpr refused SecretExposed")

	opts.Policy.Allow = []string{"SecretExposed"}
	assert.Equal(t, "hunter2-a", mustPlan(t, pod, opts).Containers[0].Mounts[0].SubPath.Value)
}

func TestTooManyFileBytesAreRefused(t *testing.T) {
	opts := objects()
	opts.Sources.ConfigMaps[0].Data["big"] = strings.Repeat("x", 1<<20)
	items := make([]string, 200)
	for i := range items {
		items[i] = fmt.Sprintf("{key: big, path: f%d}", i)
	}
	pod := mounting(t, "configMap: {name: conf, items: ["+strings.Join(items, ",")+"]}", "")
	assert.Equal(t, []string{"spec.volumes[0].configMap.items[127] TooLarge"}, refusals(t, pod, opts))
}

// admitted returns a pod as the API server's service-account admission leaves it.
func admitted(t *testing.T, more string) *v1.Pod {
	return podWith(t, `volumeMounts: [{name: kube-api-access-x7, readOnly: true, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]`,
		`securityContext: {fsGroup: 7}`, `volumes: [{name: kube-api-access-x7, projected: {sources: [
		{serviceAccountToken: {path: token, expirationSeconds: 3607}},
		{configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}},
		{downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}}`+more+`]}}]`)
}

func TestTheTokenVolumeIsADefault(t *testing.T) {
	opts := objects()
	p := mustPlan(t, admitted(t, ""), opts)
	assert.Empty(t, p.Volumes)
	assert.Empty(t, p.Containers[0].Mounts)
	assert.Contains(t, brief(leftOver(p, nil), podbridge.ScopeNode), "spec.volumes[0].projected dropped NotConfigured")

	opts.Sources.Tokens = map[string]string{"": "jwt"}
	p = mustPlan(t, admitted(t, ""), opts)
	require.Len(t, p.Volumes, 1)
	assert.Equal(t, []string{`namespace 644 "team" or 0:7 644`, `token 644 "jwt" secret or 0:7 640`}, listing(p.Volumes[0].Files.List))
	refused := leftOver(p, func(t *plan.Tracker) { t.Refuse(p.Volumes[0].Field, podbridge.CodeUnsupported, "No files.") })
	assert.Empty(t, brief(refused, podbridge.ScopePod))
	assert.Contains(t, brief(refused, podbridge.ScopeNode), "spec.volumes[0].projected dropped Unsupported")
	assert.Contains(t, brief(leftOver(p, func(t *plan.Tracker) { t.Done(p.Volumes[0].Field) }), podbridge.ScopeNode),
		"spec.volumes[0].projected.sources[0].serviceAccountToken approximated NotRenewed")
}

func TestAUsersVolumeCannotPassForTheTokenVolume(t *testing.T) {
	opts := objects()
	opts.AssumeReferences = true
	p := mustPlan(t, admitted(t, ", {secret: {name: keys}}"), opts)
	assert.Contains(t, brief(leftOver(p, nil), podbridge.ScopePod), "spec.volumes[0].projected refused Unsupported")
}
