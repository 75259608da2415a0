package zun_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun"
)

const disk = "7f3a1c52-0000-4000-8000-000000000001"

// podFrom takes the YAML of a spec, indented by two spaces or in braces.
func podFrom(t *testing.T, spec string) *v1.Pod {
	t.Helper()
	pod := &v1.Pod{}
	require.NoError(t, yaml.UnmarshalStrict([]byte("metadata: {name: web, namespace: shop}\nspec: "+spec), pod))
	return pod
}

// app returns a spec with one container, which has the given fields, and then the pod's.
func app(fields string, podFields ...string) string {
	return "{containers: [{name: app, image: 'app:1', " + fields + "}], " + strings.Join(podFields, ", ") + "}"
}

var secrets = plan.Sources{Secrets: []*v1.Secret{{
	ObjectMeta: metav1.ObjectMeta{Name: "db"},
	Data:       map[string][]byte{"text": []byte("hunter2"), "binary": {'a', 0xff}},
}}}

func fromSecret(key string) string {
	return "env: [{name: S, valueFrom: {secretKeyRef: {name: db, key: " + key + "}}}]"
}

// waived translates with all that can be waived allowed, and lists the findings of pod
// scope as "field severity code", with "app" for the first container. The request's spec
// is nil if the pod is refused all the same.
func waived(t *testing.T, cfg zun.Config, spec string) (*zun.Spec, []string) {
	t.Helper()
	req, findings, _ := plan.Translate(podFrom(t, spec), plan.Options{Sources: secrets, Policy: allowAll}, cfg, zun.Translate)
	if req == nil {
		return nil, podFindings(findings)
	}
	return &req.Template.Spec, podFindings(findings)
}

var allowAll = podbridge.Policy{Decide: func(podbridge.Finding) podbridge.Decision { return podbridge.Allow }}

func podFindings(findings []podbridge.Finding) []string {
	var lines []string
	for _, f := range findings {
		if f.Scope == podbridge.ScopePod {
			field := strings.TrimPrefix(strings.Replace(f.Field, "spec.containers[0]", "app", 1), "spec.")
			lines = append(lines, fmt.Sprint(field, " ", f.Severity, " ", f.Code))
		}
	}
	return lines
}

func TestCommandAndEntrypoint(t *testing.T) {
	refused, unknown := []string{"app.command refused Unsupported"}, []string{"app.command refused NotConfigured"}
	for name, tc := range map[string]struct {
		entrypoints map[string][]string
		fields      string
		args        string
		findings    []string
	}{
		"args alone follow the ENTRYPOINT": {nil, "args: [--v]", "[--v]", nil},
		"an unknown image":                 {nil, "command: [/app, -x], args: [-y]", "[/app -x -y]", unknown},
		"an image with none":               {map[string][]string{"app": {}}, "command: [/app, -x], args: [-y]", "[/app -x -y]", nil},
		"the command begins with it":       {map[string][]string{"app": {"/app"}}, "command: [/app, -x]", "[-x]", nil},
		"it reaches into the args":         {map[string][]string{"app": {"sh", "-c"}}, "command: [sh], args: [-c, ls]", "[ls]", nil},
		"another ENTRYPOINT":               {map[string][]string{"app": {"/init"}}, "command: [/app, -x]", "[/app -x]", refused},
		"a longer ENTRYPOINT":              {map[string][]string{"app": {"/app", "-x"}}, "command: [/app]", "[/app]", refused},
		"the CMD would follow":             {map[string][]string{"app": {"/app"}}, "command: [/app]", "[]", refused},
		"the tag's entry wins":             {map[string][]string{"app": {}, "app:1": {"/init"}}, "command: [/app]", "[/app]", refused},
		"another image's entry":            {map[string][]string{"app:2": {}, "ap": {}}, "command: [/app]", "[/app]", unknown},
	} {
		spec, findings := waived(t, zun.Config{Entrypoints: tc.entrypoints}, app(tc.fields))
		assert.Equal(t, tc.args, fmt.Sprint(spec.Containers[0].Args), name)
		assert.Equal(t, tc.findings, findings, name)
	}

	cfg := zun.Config{Entrypoints: map[string][]string{"example.com:5000/app": {}}}
	for _, suffix := range []string{"", ":1", ":1@sha256:" + strings.Repeat("a", 64)} {
		_, findings := waived(t, cfg, "{containers: [{name: app, image: 'example.com:5000/app"+suffix+"', command: [ls]}]}")
		assert.Empty(t, findings, suffix)
	}

	_, _, err := plan.Translate(podFrom(t, app("command: [ls]")), plan.Options{}, zun.Config{}, zun.Translate)
	require.ErrorIs(t, err, podbridge.ErrRefused)
	assert.ErrorContains(t, err, "allow spec.containers[*].command")
}

func TestSizes(t *testing.T) {
	const (
		cpuRequest, cpuLimit       = "app.resources.requests[cpu] ", "app.resources.limits[cpu] "
		memoryRequest, memoryLimit = "app.resources.requests[memory] ", "app.resources.limits[memory] "
		rounded                    = "approximated Rounded"
	)
	for _, tc := range []struct {
		cfg       zun.Config
		resources string
		want      zun.Requests
		findings  []string
	}{
		{resources: ""},
		{resources: "requests: {cpu: 300m}", want: zun.Requests{CPU: 0.3}},
		{resources: "requests: {cpu: 10m}", want: zun.Requests{CPU: 0.1}, findings: []string{cpuRequest + rounded}},
		{resources: "requests: {cpu: 17}", want: zun.Requests{CPU: 16}, findings: []string{cpuRequest + rounded}},
		{resources: "requests: {cpu: 250m}, limits: {cpu: 2}", want: zun.Requests{CPU: 0.25}, findings: []string{cpuLimit + "dropped Unsupported"}},
		{resources: "limits: {memory: 128Mi}", want: zun.Requests{MemoryMiB: 128}},
		{resources: "limits: {memory: 8Gi}", want: zun.Requests{MemoryMiB: 8192}},
		{resources: "limits: {memory: 100M}", want: zun.Requests{MemoryMiB: 96}, findings: []string{memoryLimit + rounded}},
		{resources: "limits: {memory: 1Mi}", want: zun.Requests{MemoryMiB: 4}, findings: []string{memoryLimit + rounded}},
		{resources: "requests: {memory: 64Mi}, limits: {memory: 1Gi}", want: zun.Requests{MemoryMiB: 1024}, findings: []string{memoryRequest + rounded}},
		{resources: "requests: {memory: 64Mi}", findings: []string{memoryRequest + "dropped Unsupported"}},
		{resources: "limits: {memory: 8193Mi}", findings: []string{memoryLimit + "refused Unsupported"}},
		{resources: "limits: {memory: 9Ei}", findings: []string{memoryLimit + "refused Unsupported"}},
		{cfg: zun.Config{MaxCPUs: 64, MaxMemoryMiB: 65536}, resources: "requests: {cpu: 32}, limits: {memory: 64Gi}", want: zun.Requests{CPU: 32, MemoryMiB: 65536}},
	} {
		spec, findings := waived(t, tc.cfg, app("resources: {"+tc.resources+"}"))
		assert.Equal(t, tc.want, spec.Containers[0].Resources.Requests, tc.resources)
		assert.Equal(t, tc.findings, findings, tc.resources)
	}
}

func TestFindings(t *testing.T) {
	const (
		cinder       = "volumes: [{name: data, cinder: {fsType: ext4, volumeID: " + disk + "}}]"
		mountedTwice = "volumeMounts: [{name: data, mountPath: /a}, {name: data, mountPath: /b}]"
		first        = "initContainers: [{name: first, image: app}]"
		unobservable = "restartPolicy approximated Unobservable"
		readOnce     = "app.env[0].valueFrom.secretKeyRef approximated NotRenewed"
		initDiffers  = "initContainers[0] approximated Differs"
	)
	pinned := "{containers: [{name: app, image: 'app@sha256:" + strings.Repeat("a", 64) + "'}]}"
	type want = []string
	for _, tc := range []struct {
		spec        string
		cri, docker want
	}{
		{pinned, nil, want{"app.image refused Ignored"}},
		{app("", "restartPolicy: Never"), want{unobservable}, want{unobservable}},
		{app("", "restartPolicy: OnFailure"), want{"restartPolicy dropped Ignored", unobservable}, want{unobservable}},
		{app("", first), want{initDiffers}, want{initDiffers, "restartPolicy approximated Differs"}},
		{app("restartPolicy: Never"), nil, want{"app.restartPolicy dropped Unsupported"}},
		{app("restartPolicy: Always"), want{"app.restartPolicy dropped Unsupported"}, nil},
		{app("imagePullPolicy: Always"), nil, nil},
		{app("imagePullPolicy: Never"), want{"app.imagePullPolicy dropped Ignored"}, want{"app.imagePullPolicy approximated Unconfirmed"}},
		{app("ports: [{containerPort: 80, name: h}]"), nil, want{"app.ports[0].containerPort approximated Unconfirmed"}},
		{app("securityContext: {seccompProfile: {type: RuntimeDefault}}"), want{"app.securityContext.seccompProfile refused Unsupported"}, nil},
		{app(mountedTwice, cinder), nil, want{"app.volumeMounts[1] refused Unsupported"}},
	} {
		_, findings := waived(t, zun.Config{InitContainersWork: true}, tc.spec)
		assert.Equal(t, tc.cri, findings, "CRI: %s", tc.spec)
		_, findings = waived(t, zun.Config{Driver: zun.Docker, InitContainersWork: true}, tc.spec)
		assert.Equal(t, tc.docker, findings, "Docker: %s", tc.spec)
	}
	for spec, lines := range map[string]want{
		app("ports: [{containerPort: 80, protocol: SCTP}]"):                                 {"app.ports[0].protocol dropped Unsupported"},
		app("volumeMounts: [{name: data, mountPath: /a, readOnly: true}]", cinder):          {"app.volumeMounts[0].readOnly refused Unsupported"},
		app("volumeMounts: [{name: data, mountPath: /a, subPath: a}]", cinder):              {"app.volumeMounts[0].subPath refused Unsupported"},
		app(mountedTwice, "volumes: [{name: data}]"):                                        {"volumes[0].emptyDir refused NotConfigured"},
		app(mountedTwice, "volumes: [{name: data, persistentVolumeClaim: {claimName: x}}]"): {"volumes[0].persistentVolumeClaim refused MissingReference", "volumes[0].persistentVolumeClaim approximated Unconfirmed"},
		app("args: [$(S)], " + fromSecret("text")):                                          {"app.args refused SecretExposed", "app.env[0] refused SecretExposed", readOnce},
		app(fromSecret("binary")):                                                           {"app.env[0] refused Altered", "app.env[0] refused SecretExposed"},
	} {
		_, findings := waived(t, zun.Config{}, spec)
		assert.Equal(t, lines, findings, spec)
	}
}

// Zun would reject each of these volumes or, in the case of xfs, format it.
func TestVolumesThatNoWaiverSends(t *testing.T) {
	const mount = "volumeMounts: [{name: data, mountPath: /a}]"
	xfs := app(mount, "volumes: [{name: data, cinder: {volumeID: "+disk+", fsType: xfs}}]")
	for text, want := range map[string]string{
		xfs: "volumes[0].cinder refused Unsupported",
		app(mount, "volumes: [{name: data, cinder: {volumeID: by-name}}]"):                                                              "volumes[0].cinder refused Unsupported",
		app("volumeDevices: [{name: data, devicePath: /dev/a}]", "volumes: [{name: data, cinder: {fsType: ext4, volumeID: "+disk+"}}]"): "app.volumeDevices[0] refused Unsupported",
	} {
		spec, findings := waived(t, zun.Config{}, text)
		assert.Equal(t, []string{want}, findings)
		assert.Empty(t, spec.Volumes, text)
		assert.Empty(t, spec.Containers[0].VolumeMounts, text)
	}
	spec, findings := waived(t, zun.Config{FSType: "xfs"}, xfs)
	assert.Empty(t, findings)
	assert.Len(t, spec.Volumes, 1)
}

func TestAVolumeWithNoFSTypeTakesTheOperatorsWord(t *testing.T) {
	pod := podFrom(t, app("volumeMounts: [{name: data, mountPath: /a}]", "volumes: [{name: data, cinder: {volumeID: "+disk+"}}]"))
	for _, cfg := range []zun.Config{{}, {CapsulesOnly: true}} {
		_, _, err := plan.Translate(pod, plan.Options{}, cfg, zun.TranslatePod)
		assert.ErrorContains(t, err, "assumeFSType")
		req, _, err := plan.Translate(pod, plan.Options{Policy: allowAll}, cfg, zun.TranslatePod)
		require.NoError(t, err)
		assert.NotContains(t, string(marshal(t, req)), disk, "no waiver sends it")

		cfg.AssumeFSType = true
		req, _, err = plan.Translate(pod, plan.Options{Policy: allowAll}, cfg, zun.TranslatePod)
		require.NoError(t, err)
		assert.Contains(t, string(marshal(t, req)), disk)
	}
}

func TestSidecarsStartBeforeTheOtherContainers(t *testing.T) {
	const sidecar = ", image: app, restartPolicy: Always}"
	spec, findings := waived(t, zun.Config{InitContainersWork: true}, app("", "initContainers: [{name: early"+sidecar+", {name: setup, image: app}, {name: late"+sidecar+"]"))
	require.Len(t, spec.InitContainers, 1)
	require.Len(t, spec.Containers, 3)
	assert.Equal(t, []string{"setup", "early", "late", "app"},
		[]string{spec.InitContainers[0].Name, spec.Containers[0].Name, spec.Containers[1].Name, spec.Containers[2].Name})
	assert.Equal(t, []string{
		"initContainers[0].restartPolicy refused Unsupported",
		"initContainers[1] approximated Differs",
		"initContainers[2].restartPolicy approximated Differs",
	}, findings)
}

func TestAWaivedPodIPStaysEmpty(t *testing.T) {
	spec, findings := waived(t, zun.Config{}, app("args: ['$(IP):80'], env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]"))
	assert.Contains(t, findings[len(findings)-1], "app.env[0]")
	assert.Equal(t, "[:80] map[IP:]", fmt.Sprint(spec.Containers[0].Args, spec.Containers[0].Env))
}

// Python writes {"A": "…"} in 9 bytes more than the value, ["…"] in 4 more, and é in 6.
func TestWhatZunCannotStoreIsRefused(t *testing.T) {
	x := strings.Repeat
	for _, tc := range []struct{ fits, over, field string }{
		{app("env: [{name: A, value: " + x("a", 65526) + "}]"), app("env: [{name: A, value: " + x("a", 65527) + "}]"), "app.env"},
		{app("args: [" + x("é", 10921) + "]"), app("args: [" + x("é", 10922) + "]"), "app.args"},
		{app("workingDir: " + x("é", 255)), app("workingDir: " + x("é", 256)), "app.workingDir"},
		{"{containers: [{name: app, image: " + x("a", 255) + "}]}", "{containers: [{name: app, image: " + x("a", 256) + "}]}", "app.image"},
		{manyContainers(960), manyContainers(961), "containers"},
	} {
		spec, findings := waived(t, zun.Config{}, tc.fits)
		assert.NotNil(t, spec, tc.field)
		assert.Empty(t, findings)
		spec, findings = waived(t, zun.Config{}, tc.over)
		assert.Nil(t, spec, tc.field)
		assert.Equal(t, []string{tc.field + " refused TooLarge"}, findings)
	}
}

func manyContainers(n int) string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprintf("{name: c%062d, image: app}", i)
	}
	return "{containers: [" + strings.Join(list, ",") + "]}"
}

func TestRevealCopiesAndStillHidesFromFmt(t *testing.T) {
	req, _, err := plan.Translate(podFrom(t, app("args: [$(S)], "+fromSecret("text"))), plan.Options{Sources: secrets, Policy: allowAll}, zun.Config{}, zun.Translate)
	require.NoError(t, err)
	before, revealed := marshal(t, req), req.Reveal()
	assert.Equal(t, 2, strings.Count(string(marshal(t, revealed)), "hunter2"))
	assert.NotContains(t, fmt.Sprintf("%s %v %+v %#v", before, revealed, *revealed, *revealed), "hunter2")

	c := &revealed.Template.Spec.Containers[0]
	c.Args[0], c.Env["S"], revealed.Template.Metadata.Labels["x"] = plan.Text{}, plan.Text{}, "y"
	assert.Equal(t, before, marshal(t, req))
}

func TestBadSettingsAreNamed(t *testing.T) {
	for name, cfg := range map[string]zun.Config{
		"driver":           {Driver: "podman"},
		"availabilityZone": {AvailabilityZone: strings.Repeat("a", 256)},
		"networkDriver":    {NetworkDriver: "flannel"},
		"capsulesOnly":     {CapsulesOnly: true, PlainContainers: true},
		"emptyDirGiB":      {EmptyDirGiB: -1},
		"maxCPUs":          {MaxCPUs: -1},
		"maxMemoryMiB":     {MaxMemoryMiB: 3},
	} {
		_, _, err := plan.Translate(podFrom(t, app("")), plan.Options{}, cfg, zun.Translate)
		require.ErrorIs(t, err, podbridge.ErrInvalid)
		assert.ErrorContains(t, err, "zun: "+name+": ")
	}
}

func TestInitContainersAreRefusedUnlessZunIsMended(t *testing.T) {
	text := app("", "initContainers: [{name: first, image: app, volumeMounts: [{name: data, mountPath: /a}]}]", "volumes: [{name: data, cinder: {fsType: ext4, volumeID: "+disk+"}}]")
	spec, findings := waived(t, zun.Config{}, text)
	assert.Equal(t, []string{"initContainers[0] refused NotConfigured"}, findings)
	assert.Empty(t, spec.InitContainers, "a waiver does not send what would leak")
	assert.Empty(t, spec.Volumes, "Zun rejects a volume that nothing mounts")

	spec, _ = waived(t, zun.Config{InitContainersWork: true}, text)
	assert.Len(t, spec.InitContainers, 1)
}

func TestFactsAboutTheImageSettleACommand(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for name, tc := range map[string]struct {
		driver          zun.Driver
		entrypoint, cmd []string
		want            string
	}{
		"no ENTRYPOINT":                {want: "app@" + digest + " [/app -x]"},
		"the command begins with it":   {entrypoint: []string{"/app"}, want: "app@" + digest + " [-x]"},
		"all of it, and no CMD":        {entrypoint: []string{"/app", "-x"}, want: "app@" + digest + " []"},
		"all of it, and a CMD":         {entrypoint: []string{"/app", "-x"}, cmd: []string{"serve"}},
		"another ENTRYPOINT":           {entrypoint: []string{"/init"}},
		"Docker's driver takes no pin": {driver: zun.Docker, want: "app:1 [/app -x]"},
	} {
		sources := plan.Sources{Images: map[string]plan.ImageFacts{"app:1": {Digest: digest, Entrypoint: tc.entrypoint, Cmd: tc.cmd}}}
		req, _, err := plan.Translate(podFrom(t, app("command: [/app, -x]")), plan.Options{Sources: sources}, zun.Config{Driver: tc.driver}, zun.Translate)
		if tc.want == "" {
			assert.ErrorIs(t, err, podbridge.ErrRefused, name)
			continue
		}
		require.NoError(t, err, name)
		c := req.Template.Spec.Containers[0]
		assert.Equal(t, tc.want, fmt.Sprint(c.Image, " ", c.Args), name)
	}

	lookUp := plan.Options{LookUpImages: true}
	_, _, err := plan.Translate(podFrom(t, app("command: [/app]")), lookUp, zun.Config{}, zun.Translate)
	assert.ErrorIs(t, err, podbridge.ErrMissingReference)
	listed := zun.Config{Entrypoints: map[string][]string{"app": {}}}
	_, _, err = plan.Translate(podFrom(t, app("command: [/app]")), lookUp, listed, zun.Translate)
	assert.NoError(t, err, "a listed image is not looked up")
}

func TestTheNamedWaiverTakesVirtualMachines(t *testing.T) {
	pod := podFrom(t, app("securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}"))
	opts := plan.Options{Policy: podbridge.Policy{Allow: []string{podbridge.AllowRestricted}}}
	_, _, err := plan.Translate(pod, opts, zun.Config{}, zun.TranslatePlain)
	assert.ErrorIs(t, err, podbridge.ErrRefused, "runc shares the host's kernel")
	_, _, err = plan.Translate(pod, opts, zun.Config{VirtualMachines: true}, zun.TranslatePlain)
	assert.NoError(t, err)
}
