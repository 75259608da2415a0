package plan_test

import (
	"cmp"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/test/rig/servers"
)

const twoDirs = `volumes: [{name: a, emptyDir: {}}, {name: b, emptyDir: {}}]`

// oddPods look wrong, but an API server admits them and a kubelet runs them.
func oddPods(t *testing.T) map[string]*v1.Pod {
	t.Helper()
	return map[string]*v1.Pod{
		"one path spelt twice": podWith(t, `volumeMounts: [{name: a, mountPath: /w}, {name: b, mountPath: /w/}]`, twoDirs),
		"two options in one":   podWith(t, "", `dnsConfig: {options: [{name: "rotate ndots:2"}, {name: timeout, value: " 1"}]}`),
		"a line in an option":  podWith(t, "", `dnsConfig: {options: [{name: "rotate\nnameserver 192.0.2.9"}]}`),
		"a NUL that is replaced": podWith(t,
			`env: [{name: A, value: "a\0"}, {name: A, value: b}]`),
		"a path from a file": podWith(t, `volumeMounts: [{name: a, mountPath: /w, subPathExpr: "$(D)"}],
			env: [{name: D, valueFrom: {fileKeyRef: {volumeName: b, path: env, key: D}}}]`, twoDirs),
		"a path from the pod's IP": podWith(t, `volumeMounts: [{name: a, mountPath: /w, subPathExpr: "$(D)/logs"}],
			env: [{name: D, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]`, twoDirs),
		"a probe's path without a slash": podWith(t, `readinessProbe: {httpGet: {port: 80, path: "healthz?full=1"}}`),
	}
}

func TestWhatAKubeletRunsIsNotInvalid(t *testing.T) {
	for name, pod := range oddPods(t) {
		_, err := plan.New(pod, objects())
		assert.NoError(t, err, name)
	}
}

func TestE2EAnAPIServerAdmitsTheOddPods(t *testing.T) {
	k := servers.StartKubernetes(t)
	admit := func(t *testing.T, pod *v1.Pod) *v1.Pod {
		t.Helper()
		pod.APIVersion, pod.Kind, pod.Namespace = "v1", "Pod", "default"
		text, err := json.Marshal(pod)
		require.NoError(t, err)
		out, err := k.Kubectl(string(text), "create", "--dry-run=server", "--validate=false", "-o", "json", "-f", "-")
		require.NoError(t, err)
		var admitted v1.Pod
		require.NoError(t, json.Unmarshal([]byte(out), &admitted))
		return &admitted
	}
	for name, pod := range oddPods(t) {
		if name == "a path from a file" {
			continue // An API server before v1.35 has fileKeyRef behind a feature gate.
		}
		t.Run(name, func(t *testing.T) {
			// No token is given, so this also fails if the token volume is not recognised.
			mustPlan(t, admit(t, pod), objects())
		})
	}
	t.Run("AppArmor annotation", func(t *testing.T) {
		pod := podWith(t, "")
		pod.Spec.InitContainers = []v1.Container{{Name: "init", Image: "app:1"}}
		pod.Annotations = map[string]string{appArmorKey + "app": "localhost/strict", appArmorKey + "init": "unconfined"}
		raw, admitted := mustPlan(t, pod, objects()), admit(t, pod)
		assert.Equal(t, *admitted.Spec.Containers[0].SecurityContext.AppArmorProfile, raw.Containers[0].Security.AppArmor.Value)
		assert.Equal(t, *admitted.Spec.InitContainers[0].SecurityContext.AppArmorProfile, raw.InitContainers[0].Security.AppArmor.Value)
	})
}

// asked returns the findings of pod scope for an adapter that carries out next to nothing.
func asked(t *testing.T, pod *v1.Pod, opts plan.Options) []string {
	t.Helper()
	return brief(leftOver(mustPlan(t, pod, opts), nil), podbridge.ScopePod)
}

func mountsOf(c *plan.Container) (lines []string) {
	for _, m := range c.Mounts {
		lines = append(lines, strings.TrimSpace(m.Path+" "+m.Volume.Name+" "+m.SubPath.Value))
	}
	return lines
}

func TestTheOrderOfMounts(t *testing.T) {
	for mounts, want := range map[string][]string{
		`{name: a, mountPath: /long}, {name: b, mountPath: /l}`:          {"/long a", "/l b"},
		`{name: a, mountPath: /w/x/y}, {name: b, mountPath: /w}`:         {"/w b", "/w/x/y a"},
		`{name: a, mountPath: /w, subPath: s}, {name: b, mountPath: w/}`: {"/w b"},
	} {
		assert.Equal(t, want, mountsOf(mustPlan(t, podWith(t, "volumeMounts: ["+mounts+"]", twoDirs), objects()).Containers[0]), mounts)
	}
	p := mustPlan(t, oddPods(t)["one path spelt twice"], objects())
	assert.Contains(t, brief(leftOver(p, func(t *plan.Tracker) { t.Done(p.Volumes[0].Field) }), podbridge.ScopePod), "spec.containers[0].volumeMounts[0] dropped Ignored")
}

func TestASubPathThatIsNotKnownYet(t *testing.T) {
	for name, want := range map[string]string{"a path from a file": "/w a $(D)", "a path from the pod's IP": "/w a $(D)/logs"} {
		p := mustPlan(t, oddPods(t)[name], objects())
		c := p.Containers[0]
		assert.Equal(t, []string{want}, mountsOf(c), "waived, it must not open the whole volume")
		findings := leftOver(p, func(t *plan.Tracker) { t.Done(p.Volumes[0].Field, c.Mounts[0].Field, c.Mounts[0].SubPath.Field) })
		assert.Contains(t, brief(findings, podbridge.ScopePod), "spec.containers[0].volumeMounts[0].subPathExpr refused Unsupported")
	}
}

func TestResolverSettingsThatDoNotFit(t *testing.T) {
	assert.Equal(t, []string{"ndots:2", "rotate", "timeout:1"}, mustPlan(t, oddPods(t)["two options in one"], objects()).DNS.Options.Value)

	pod := oddPods(t)["a line in an option"]
	assert.Equal(t, []string{"ndots:5"}, mustPlan(t, pod, objects()).DNS.Options.Value)
	assert.Contains(t, asked(t, pod, objects()), "spec.dnsConfig.options[0] refused Unsupported")

	pod = podWith(t, "", `dnsConfig: {nameservers: [192.0.2.2, 192.0.2.3, 192.0.2.4]}`)
	for _, letter := range "abcdefgh" {
		pod.Spec.DNSConfig.Searches = append(pod.Spec.DNSConfig.Searches, strings.Repeat(string(letter)+".", 126)+"x")
	}
	assert.Len(t, mustPlan(t, pod, objects()).DNS.Searches.Value, 3+7, "a search line has at most 2048 characters")
	assert.Subset(t, asked(t, pod, objects()), []string{"spec.dnsConfig.nameservers dropped Ignored", "spec.dnsConfig.searches dropped Ignored"})
}

func TestAProbesPath(t *testing.T) {
	for path, want := range map[string]string{"healthz?full=1": "/healthz?full=1", "?a": "/?a", "http://other.example.com/x": "/x", "/a/../b": "/a/../b"} {
		p := mustPlan(t, podWith(t, `readinessProbe: {httpGet: {port: 80, path: "`+path+`"}}`), objects())
		assert.Equal(t, want, p.Containers[0].Readiness.HTTP.Path)
	}
}

func TestAProbeWithoutItsPortTellsWhatAKubeletWouldDo(t *testing.T) {
	for container, want := range map[string]string{
		`readinessProbe: {tcpSocket: {port: none}}`:       "never be Ready",
		`startupProbe: {httpGet: {port: none}}`:           "never be Ready",
		`livenessProbe: {tcpSocket: {port: none}}`:        "on a kubelet either",
		`lifecycle: {postStart: {httpGet: {port: none}}}`: "stop the container",
		`lifecycle: {postStart: {tcpSocket: {port: 1}}}`:  "stop the container",
	} {
		findings := leftOver(mustPlan(t, podWith(t, container), objects()), nil)
		assert.Contains(t, cmp.Or(messagesOf(findings, podbridge.CodeIgnored)...), want, container)
	}
}

func messagesOf(findings []podbridge.Finding, code podbridge.Code) (messages []string) {
	for _, f := range findings {
		if f.Code == code {
			messages = append(messages, f.Message)
		}
	}
	return messages
}

const appArmorKey = v1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix

func TestAnnotationsThatANodeActsOn(t *testing.T) {
	pod := podOf(t, `{securityContext: {appArmorProfile: {type: Unconfined}}, containers: [
		{name: a, image: i}, {name: b, image: i, securityContext: {appArmorProfile: {type: RuntimeDefault}}}, {name: c, image: i}]}`)
	pod.Annotations = map[string]string{
		appArmorKey + "a": "localhost/strict", appArmorKey + "b": "runtime/default",
		"kubernetes.io/ingress-bandwidth": "10M", "kubernetes.io/egress-bandwidth": "1Mi",
	}
	assert.Equal(t, []string{
		"metadata.annotations[" + appArmorKey + "a] refused Unsupported",
		"metadata.annotations[kubernetes.io/egress-bandwidth] dropped Unsupported",
		"metadata.annotations[kubernetes.io/ingress-bandwidth] dropped Unsupported",
		"spec.containers[1].securityContext.appArmorProfile refused Unsupported",
		"spec.securityContext.appArmorProfile dropped Unsupported",
	}, asked(t, pod, objects()))
	p := mustPlan(t, pod, objects())
	assert.Equal(t, []int64{10_000_000, 1 << 20}, []int64{p.IngressBandwidth.Value, p.EgressBandwidth.Value})
	assert.Equal(t, "strict", *p.Containers[0].Security.AppArmor.Value.LocalhostProfile)

	for _, bad := range [][2]string{
		{appArmorKey + "a", "strict"}, {"kubernetes.io/egress-bandwidth", "fast"}, {"kubernetes.io/egress-bandwidth", "10"}, {"kubernetes.io/egress-bandwidth", "1e-999999999"},
	} {
		pod.Annotations = map[string]string{bad[0]: bad[1]}
		assert.Equal(t, []string{"metadata.annotations[" + bad[0] + "] Invalid"}, refusals(t, pod, objects()))
	}
}

func TestAskingForNoSeccompProfileIsThePodsOwnBusiness(t *testing.T) {
	assert.Equal(t, []string{"spec.securityContext.seccompProfile dropped Unsupported"},
		asked(t, podWith(t, "", `securityContext: {seccompProfile: {type: Unconfined}}`), objects()))
}

func TestWaivingTheUserDoesNotWaiveRunAsNonRoot(t *testing.T) {
	opts := objects()
	opts.Policy.Allow = []string{"spec.securityContext.runAsUser"}
	p := mustPlan(t, podWith(t, "", `securityContext: {runAsUser: 7, runAsNonRoot: true}`), opts)
	user := p.Containers[0].Security.User.Field
	const refused = "spec.securityContext.runAsNonRoot refused Unsupported"
	assert.Contains(t, brief(leftOver(p, nil), podbridge.ScopePod), refused)
	assert.Contains(t, brief(leftOver(p, func(t *plan.Tracker) { t.Refuse(user, podbridge.CodeUnsupported, "No.") }), podbridge.ScopePod), refused)
	assert.Empty(t, brief(leftOver(p, func(t *plan.Tracker) { t.Done(user) }), podbridge.ScopePod))
}

func TestAnAPIServerAddressThatThePodCountsOn(t *testing.T) {
	pod := podWith(t, `args: ["$(KUBERNETES_SERVICE_HOST)", "$(KUBERNETES_OTHER)"], livenessProbe: {exec: {command: ["$(KUBERNETES_PORT)"]}}`)
	p := mustPlan(t, pod, plan.Options{})
	c := p.Containers[0]
	assert.Equal(t, pod.Spec.Containers[0].Args, revealed(c.Args.Value))
	findings := leftOver(p, func(t *plan.Tracker) { t.Done(c.Args.Field, c.Liveness.Field) })
	assert.Equal(t, []string{"spec.containers[0].args[0] refused NotConfigured"}, brief(findings, podbridge.ScopePod))
}

func TestOnlyTheAPIServersOwnTokenVolumeIsADefault(t *testing.T) {
	opts := objects()
	opts.AssumeReferences = true
	for name, change := range map[string]func(*v1.ProjectedVolumeSource, *v1.VolumeMount){
		"another place": func(_ *v1.ProjectedVolumeSource, m *v1.VolumeMount) { m.MountPath = "/etc/app" },
		"a subPath":     func(_ *v1.ProjectedVolumeSource, m *v1.VolumeMount) { m.SubPathExpr = "token" },
		"mount options": func(_ *v1.ProjectedVolumeSource, m *v1.VolumeMount) { decode(t, "bindMountOptions: [noexec]", m) },
		"a mode":        func(s *v1.ProjectedVolumeSource, _ *v1.VolumeMount) { s.DefaultMode = ptr.To(int32(0o400)) },
		"an owner": func(s *v1.ProjectedVolumeSource, _ *v1.VolumeMount) {
			decode(t, "user: 7", s.Sources[0].ServiceAccountToken)
		},
		"another name": func(s *v1.ProjectedVolumeSource, _ *v1.VolumeMount) {
			s.Sources[1].ConfigMap.Items[0].Path = "app.conf"
		},
		"the pod's annotations": func(s *v1.ProjectedVolumeSource, _ *v1.VolumeMount) {
			s.Sources[2].DownwardAPI.Items[0].FieldRef.FieldPath = "metadata.annotations"
		},
	} {
		pod := admitted(t, "")
		change(pod.Spec.Volumes[0].Projected, &pod.Spec.Containers[0].VolumeMounts[0])
		assert.Contains(t, asked(t, pod, opts), "spec.volumes[0].projected refused Unsupported", name)
	}
	openShift := admitted(t, ", {configMap: {name: openshift-service-ca.crt, items: [{key: service-ca.crt, path: service-ca.crt}]}}")
	assert.Empty(t, asked(t, openShift, opts))
}

func TestNoVolumesNameLetsASecretIntoAPath(t *testing.T) {
	pod, opts := admitted(t, ""), objects()
	opts.Sources.Tokens = map[string]string{"": "jwt"}
	c := &pod.Spec.Containers[0]
	c.Env, c.VolumeMounts[0].SubPathExpr = *parse[[]v1.EnvVar](t, `[{name: S, valueFrom: {secretKeyRef: {name: keys, key: a}}}]`), "$(S)"
	opts.AssumeReferences = true
	assert.NotContains(t, mustPlan(t, pod, opts).Containers[0].Mounts[0].SubPath.Value, "hunter2")
}

func TestScrubKnowsTextsThatHoldASecret(t *testing.T) {
	p := mustPlan(t, podWith(t, `env: [{name: S, valueFrom: {secretKeyRef: {name: keys, key: a}}}], args: ["u:$(S)"]`), objects())
	assert.Equal(t, "bad [redacted]=", p.Scrub("bad dTpodW50ZXIyLWE="), "u:hunter2-a in base64")
}

func TestFinishingTwiceGivesTheSameFindings(t *testing.T) {
	tracker := mustPlan(t, podWith(t, "", "hostPID: true"), objects()).Track()
	first, err := tracker.Finish()
	require.Error(t, err)
	second, err := tracker.Finish()
	require.Error(t, err)
	assert.Equal(t, first, second)
}

func claiming(t *testing.T, source, claim, volume string, spec ...string) (*v1.Pod, plan.Options) {
	t.Helper()
	opts := objects()
	opts.Sources.Claims = []*v1.PersistentVolumeClaim{parse[v1.PersistentVolumeClaim](t, claim)}
	opts.Sources.Volumes = []*v1.PersistentVolume{parse[v1.PersistentVolume](t, volume)}
	pod := mounting(t, source, "", spec...)
	pod.UID = "pod-1"
	return pod, opts
}

const (
	byClaim     = `persistentVolumeClaim: {claimName: web-v}`
	byTemplate  = `ephemeral: {volumeClaimTemplate: {spec: {}}}`
	claimOfDisk = `{metadata: {name: web-v}, spec: {volumeName: disk}}`
)

func TestAClaimGetsOnlyWhatAKubeletWouldGiveIt(t *testing.T) {
	const node = `{metadata: {name: disk}, spec: {hostPath: {path: /}}}`
	for name, c := range map[string]struct {
		source, claim string
		gets          bool
	}{
		"not bound yet": {byClaim, `{metadata: {name: web-v}, spec: {volumeName: disk}, status: {phase: Pending}}`, false},
		"another's":     {byTemplate, `{metadata: {name: web-v, uid: c}, spec: {volumeName: disk}}`, false},
		"its own": {
			byTemplate, `{metadata: {name: web-v, uid: c, ownerReferences: [{uid: pod-1, controller: true}]}, spec: {volumeName: disk}, status: {phase: Bound}}`, true,
		},
	} {
		pod, opts := claiming(t, c.source, c.claim, node)
		assert.Equal(t, c.gets, mustPlan(t, pod, opts).Volumes[0].HostPath != nil, name)
	}
	pod, opts := claiming(t, byClaim, claimOfDisk, `{metadata: {name: disk}, spec: {volumeMode: Block, cinder: {volumeID: id}}}`)
	assert.Equal(t, []string{"spec.containers[0].volumeMounts[0] Invalid"}, refusals(t, pod, opts))
}

func TestAPersistentVolumesAnnotations(t *testing.T) {
	const disk = `{metadata: {name: disk, annotations: {pv.beta.kubernetes.io/gid: "9", volume.beta.kubernetes.io/mount-options: "hard,vers=3"}},
		spec: {nfs: {server: s, path: /p, readOnly: true}, mountOptions: [soft]}}`
	pod, opts := claiming(t, byClaim, claimOfDisk, disk, `securityContext: {supplementalGroups: [7]}`)
	p := mustPlan(t, pod, opts)
	assert.Equal(t, []int64{7, 9}, p.SupplementalGroups.Value)
	assert.Equal(t, []string{"hard", "vers=3"}, p.Volumes[0].Claim.MountOptions.Value)

	pod, opts = claiming(t, byTemplate, claimOfDisk, disk)
	p = mustPlan(t, pod, opts)
	findings := leftOver(p, func(t *plan.Tracker) { t.Done(p.Volumes[0].Field, p.Containers[0].Mounts[0].Field) })
	assert.Contains(t, strings.Join(messagesOf(findings, podbridge.CodeUnsupported), " "), "the group that this claim's PersistentVolume names")
	for _, f := range findings {
		assert.NoError(t, podbridge.Policy{Allow: []string{f.Field}}.Validate(), "a policy can name every finding's field")
	}
}
