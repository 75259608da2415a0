package nomad_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/plan"
)

func parsePod(t *testing.T, spec string) *v1.Pod {
	t.Helper()
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "pod"}}
	require.NoError(t, yaml.UnmarshalStrict([]byte(spec), &pod.Spec))
	return pod
}

// app returns the spec of a pod with one container, which has the given fields too.
func app(fields string) string { return "containers: [{name: app, image: 'app:1', " + fields + "}]" }

func withSecret(data map[string]string) plan.Options {
	return plan.Options{Sources: plan.Sources{Secrets: []*v1.Secret{{ObjectMeta: metav1.ObjectMeta{Name: "s"}, StringData: data}}}}
}

// An outcome has no request if the pod is refused.
type outcome struct {
	*nomad.Request
	findings []podbridge.Finding
}

func translateWith(t *testing.T, cfg nomad.Config, opts plan.Options, spec string) outcome {
	t.Helper()
	req, findings, err := plan.Translate(parsePod(t, spec), opts, cfg, nomad.Translate)
	if err != nil {
		require.ErrorIs(t, err, podbridge.ErrRefused)
	}
	return outcome{req, findings}
}

func translate(t *testing.T, cfg nomad.Config, spec string) outcome {
	t.Helper()
	return translateWith(t, cfg, plan.Options{}, spec)
}

func (o outcome) group() *api.TaskGroup { return o.Job.TaskGroups[0] }

func (o outcome) task() *api.Task { return o.group().Tasks[0] }

// on returns the severities and codes of the findings on a field, whose start may be left out.
func (o outcome) on(field string) string {
	var all []string
	for _, f := range o.findings {
		if strings.HasSuffix(f.Field, field) {
			all = append(all, string(f.Severity)+" "+string(f.Code))
		}
	}
	return strings.Join(all, ", ")
}

func asJSON(t *testing.T, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}

func TestFindings(t *testing.T) {
	const (
		command  = "command: [/app], "
		twoApps  = "containers: [{name: a, image: 'a:1', %s}, {name: b, image: 'b:1'}]"
		mountV   = "volumeMounts: [{name: v, mountPath: /v}]"
		hostPath = "volumes: [{name: v, hostPath: {path: /srv}}]\n"
	)
	for _, c := range []struct {
		cfg               nomad.Config
		spec, field, want string
	}{
		{nomad.Config{}, app("args: [\"e\u0301\"]"), ".args", "refused Altered"},
		{nomad.Config{}, app("env: [{name: A, value: \"e\u0301\"}]"), ".env[0]", ""},
		{nomad.Config{}, app("env: [{name: NOMAD_ALLOC_ID, value: x}]"), ".env[0]", "refused Unsupported"},
		{nomad.Config{}, app("env: [{name: a-b, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]"), ".fieldRef", "refused Unsupported"},
		{nomad.Config{}, app("imagePullPolicy: Never"), ".imagePullPolicy", "dropped Unsupported"},
		{nomad.Config{}, app("securityContext: {privileged: true}"), ".privileged", "refused NotConfigured"},
		{nomad.Config{}, app("securityContext: {runAsGroup: 5}"), ".runAsGroup", "refused Unsupported"},
		{nomad.Config{}, app("securityContext: {capabilities: {add: [CHOWN, NET_RAW]}}"), ".add", "refused NotConfigured"},
		{nomad.Config{AllowCapabilities: []string{"net_raw"}}, app("securityContext: {capabilities: {add: [CHOWN, NET_RAW]}}"), ".add", ""},
		{nomad.Config{}, app("resources: {limits: {nvidia.com/gpu: 1}}"), "gpu]", "refused NotConfigured"},
		{nomad.Config{}, app("resources: {limits: {memory: 7Pi}}"), "limits[memory]", "refused TooLarge"},
		{nomad.Config{}, app("resources: {requests: {cpu: 9P}}"), "requests[cpu]", "refused TooLarge"},
		{nomad.Config{}, "terminationGracePeriodSeconds: 31\n" + app(""), "GracePeriodSeconds", "approximated Differs"},
		{nomad.Config{MaxKillTimeoutSeconds: 31}, "terminationGracePeriodSeconds: 31\n" + app(""), "GracePeriodSeconds", ""},
		{nomad.Config{}, fmt.Sprintf(twoApps, "restartPolicy: OnFailure"), "[0].restartPolicy", "refused Unsupported"},
		{nomad.Config{Network: "host"}, app("ports: [{containerPort: 80, hostPort: 8080}]"), ".hostPort", "dropped Unsupported"},
		{nomad.Config{}, hostPath + app(mountV), ".hostPath", "refused NotConfigured"},
		{permissive, "volumes: [{name: v, hostPath: {path: local}}]\n" + app(mountV), "volumes[0].hostPath", "refused Unsupported"},
		{permissive, hostPath + app("volumeMounts: [{name: v, mountPath: '/v:/etc'}]"), "volumeMounts[0]", "refused Unsupported"},
		{permissive, "volumes: [{name: v, nfs: {server: 'a,ro', path: /}}]\n" + app(mountV), ".nfs", "refused Invalid"},
		{nomad.Config{}, "volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]\n" + app(mountV), "Claim", "refused NotConfigured"},
		{nomad.Config{}, "volumes: [{name: v, downwardAPI: {items: [{path: f, mode: 0, fieldRef: {fieldPath: metadata.name}}]}}]\n" + app(mountV), ".mode", "refused Unsupported"},
		{nomad.Config{}, "hostPID: true\n" + app(""), ".hostPID", "approximated Unconfirmed"},
		{nomad.Config{Version: "2.0.3"}, "hostPID: true\n" + app(""), ".hostPID", ""},
		{nomad.Config{Version: "2.0.4"}, "hostIPC: true\n" + app(""), ".hostIPC", "refused NotConfigured"},
		{nomad.Config{Version: "2.0.4", AllowHostNamespaces: true}, "hostIPC: true\n" + app(""), ".hostIPC", ""},
		{nomad.Config{}, "securityContext: {sysctls: [{name: kernel.msgmax, value: '1'}]}\n" + app(""), ".sysctls[0]", "refused SysctlForbidden"},
		{nomad.Config{Network: "host"}, "securityContext: {sysctls: [{name: net.ipv4.tcp_syncookies, value: '1'}]}\n" + app(""), ".sysctls", "refused Unsupported"},
		{nomad.Config{}, fmt.Sprintf(twoApps, ""), ".hostNetwork", "approximated Differs, approximated Unconfirmed"},
		{nomad.Config{Network: "cni/routed"}, fmt.Sprintf(twoApps, ""), ".hostNetwork", ""},
		{permissive, hostPath + app("volumeMounts: [{name: v, mountPath: /v, subPath: a}]"), ".subPath", "approximated Differs"},
		{nomad.Config{MemoryOversubscription: true}, app(""), "limits[memory]", ""},
		{nomad.Config{}, "volumes: [{name: v, downwardAPI: {items: [{path: f, mode: 0600, fieldRef: {fieldPath: metadata.name}}]}}]\n" +
			app("volumeMounts: [{name: v, mountPath: /v, subPath: other}]"), ".mode", ""},
		{rawExec, app(command + "readinessProbe: {tcpSocket: {port: 80}}"), ".readinessProbe", "refused Unsupported"},
		{rawExec, app(command + "lifecycle: {preStop: {httpGet: {port: 80}}}"), ".preStop", "refused Unsupported"},
		{nomad.Config{Driver: nomad.DriverExec}, app(command), "limits[memory]", "approximated Defaulted"},
		{nomad.Config{}, app("resources: {limits: {ephemeral-storage: 1Gi}}"), "limits[ephemeral-storage]", "approximated Differs"},
		{nomad.Config{}, "volumes: [{name: v, emptyDir: {sizeLimit: 1Gi}}]\n" + app(mountV), ".sizeLimit", ""},
		{nomad.Config{}, fmt.Sprintf(twoApps, ""), ".hostAliases", "approximated Differs"},
		{nomad.Config{}, "restartPolicy: Never\n" + fmt.Sprintf(twoApps, ""), "spec.restartPolicy", "approximated Differs"},
		{permissive, app("securityContext: {privileged: true}"), ".privileged", "approximated Differs"},
		{nomad.Config{AllowPrivileged: true, Version: "1.10.3"}, app("securityContext: {privileged: true}"), ".privileged", ""},
		{rawExec, app(""), ".command", "refused Unsupported"},
		{rawExec, app(command + "workingDir: /srv"), ".workingDir", "refused Unsupported"},
		{rawExec, app(command + "securityContext: {runAsUser: 5}"), ".runAsUser", "refused Unsupported"},
		{rawExec, app(command + "resources: {limits: {memory: 1Gi}}"), "limits[memory]", "dropped Unsupported"},
		{rawExec, "volumes: [{name: v}]\n" + app(command+mountV), ".emptyDir", "refused Unsupported"},
	} {
		assert.Equal(t, c.want, translate(t, c.cfg, c.spec).on(c.field), c.spec)
	}
}

func TestResources(t *testing.T) {
	node := plan.Options{Node: plan.Node{DefaultResources: v1.ResourceList{"cpu": resource.MustParse("2"), "memory": resource.MustParse("1Gi")}}}
	for _, c := range []struct {
		opts      plan.Options
		resources string
		mhz, mb   int
		finding   string
	}{
		{plan.Options{}, "limits: {cpu: 300m, memory: 128Mi}", 750, 128, ""},
		{plan.Options{}, "limits: {cpu: 1, memory: 128Mi}, requests: {cpu: 1m, memory: 64Mi}", 2500, 128, ""},
		{plan.Options{}, "limits: {memory: 100M}, requests: {cpu: 1m}", 3, 96, "approximated Rounded"},
		{plan.Options{}, "limits: {memory: 4Mi}", 2, 10, "approximated Rounded"},
		{plan.Options{}, "requests: {memory: 64Mi}", 2, 64, "approximated Differs"},
		{plan.Options{}, "requests: {memory: 2Gi}", 2, 2048, "approximated Differs"},
		{node, "", 5000, 1024, "approximated Differs"},
	} {
		got := translateWith(t, nomad.Config{MHzPerCore: 2500}, c.opts, app("resources: {"+c.resources+"}"))
		assert.Equal(t, &api.Resources{CPU: &c.mhz, MemoryMB: &c.mb}, got.task().Resources, c.resources)
		assert.Equal(t, c.finding, got.on("limits[memory]"), c.resources)
		assert.Equal(t, !strings.Contains(c.resources, "limits"), got.task().Config["memory_hard_limit"] != nil, "no limit is no cap: %s", c.resources)
	}
}

func TestATaskGetsTheTwoCPUSharesThatItNeedsToStart(t *testing.T) {
	got := translate(t, nomad.Config{MHzPerCore: 1000}, app("resources: {requests: {cpu: 1m}}"))
	assert.Equal(t, 2, *got.task().Resources.CPU)
}

func TestACPULimitThatNoMachineExceedsIsNotReserved(t *testing.T) {
	for _, c := range []struct {
		limit   string
		mhz     int
		capped  bool
		finding string
	}{
		{"1999m", 1999, true, ""},
		{"2", 250, false, "approximated Differs"},
		{"64", 250, false, "approximated Differs"},
	} {
		got := translate(t, nomad.Config{MHzPerCore: 1000, MaxCores: 2}, app("resources: {requests: {cpu: 250m}, limits: {cpu: "+c.limit+"}}"))
		assert.Equal(t, c.mhz, *got.task().Resources.CPU, c.limit)
		assert.Equal(t, c.capped, got.task().Config["cpu_hard_limit"] != nil, c.limit)
		assert.Equal(t, c.finding, got.on("limits[cpu]"), c.limit)
	}
}

func TestRestartPolicies(t *testing.T) {
	const two = "initContainers: [{name: i, image: i}]\ncontainers: [{name: a, image: a}, {name: b, image: b%s}]"
	describe := func(p *api.RestartPolicy) string {
		switch {
		case *p.Attempts == 0:
			return "fails"
		case *p.Delay > 24*time.Hour:
			return "waits"
		}
		return "retries"
	}
	for spec, want := range map[string]string{
		fmt.Sprintf(two, ""):                                "service retries retries retries",
		fmt.Sprintf(two, ", restartPolicy: Never"):          "service retries retries waits",
		"restartPolicy: OnFailure\n" + fmt.Sprintf(two, ""): "batch retries retries retries",
		"restartPolicy: Never\n" + fmt.Sprintf(two, ""):     "batch fails waits waits",
		"restartPolicy: Never\n" + app(""):                  "batch fails",
	} {
		o := translate(t, nomad.Config{}, spec)
		got := *o.Job.Type
		for _, task := range o.group().Tasks {
			got += " " + describe(task.RestartPolicy)
		}
		assert.Equal(t, want, got, spec)
		assert.Equal(t, &api.ReschedulePolicy{Attempts: ptr.To(0), Unlimited: ptr.To(false)}, o.group().ReschedulePolicy)
	}
}

func TestProcessDrivers(t *testing.T) {
	for _, driver := range []string{nomad.DriverExec, nomad.DriverRawExec} {
		task := translate(t, nomad.Config{Driver: driver}, app("command: [/app, -x], args: ['${A}']")).task()
		assert.Equal(t, map[string]any{"command": "/app", "args": []string{"-x", "$${A}"}}, task.Config, "an unknown key would fail the task")
		assert.Equal(t, []string{driver, "SIGTERM"}, []string{task.Driver, task.KillSignal})
	}
}

func TestDatacenters(t *testing.T) {
	pod := parsePod(t, app(""))
	datacenters := func(cfg nomad.Config) []string {
		req, _, err := plan.Translate(pod, plan.Options{}, cfg, nomad.Translate)
		require.NoError(t, err)
		return req.Job.Datacenters
	}
	assert.Equal(t, []string{"dc1"}, datacenters(nomad.Config{}))
	assert.Equal(t, []string{"eu-*"}, datacenters(nomad.Config{Datacenters: []string{"eu-*"}}))
	pod.Annotations = map[string]string{"nomad.hashicorp.com/datacenters": "a, b,"}
	assert.Equal(t, []string{"a", "b"}, datacenters(nomad.Config{Datacenters: []string{"eu-*"}, AllowDatacenterAnnotation: true}))
	assert.Equal(t, []string{"a", "b"}, datacenters(nomad.Config{Datacenters: []string{"a", "b"}}), "it chooses nothing")
	_, _, err := plan.Translate(pod, plan.Options{}, nomad.Config{}, nomad.Translate)
	require.ErrorContains(t, err, "allowDatacenterAnnotation")

	pod.Annotations[nomad.AnnotationDatacenters] = " , "
	_, _, err = plan.Translate(pod, plan.Options{}, nomad.Config{}, nomad.Translate)
	assert.ErrorContains(t, err, "metadata.annotations[nomad.hashicorp.com/datacenters]")
}

func TestClaims(t *testing.T) {
	cfg := nomad.Config{Claims: map[string]nomad.Volume{"default/c": {Type: "csi", Source: "vol-1"}, "other/d": {Type: "host", Source: "theirs"}}}
	const spec = "volumes: [{name: v, persistentVolumeClaim: {claimName: %s, readOnly: true}}]\n"
	o := translate(t, cfg, fmt.Sprintf(spec, "c")+app("volumeMounts: [{name: v, mountPath: /data}]"))
	assert.Equal(t, map[string]*api.VolumeRequest{"v": {
		Name: "v", Type: "csi", Source: "vol-1", ReadOnly: true, AccessMode: "single-node-writer", AttachmentMode: "file-system",
	}}, o.group().Volumes)
	assert.Equal(t, []*api.VolumeMount{{Volume: ptr.To("v"), Destination: ptr.To("/data"), ReadOnly: ptr.To(true)}}, o.task().VolumeMounts)

	assert.Nil(t, translate(t, cfg, fmt.Sprintf(spec, "d")+app("volumeMounts: [{name: v, mountPath: /data}]")).Request, "the claim of another namespace")
	assert.Equal(t, "refused Unsupported", translate(t, cfg, fmt.Sprintf(spec, "c")+app("volumeMounts: [{name: v, mountPath: /data, subPath: a}]")).on(".subPath"))
}

func TestClaimsByClass(t *testing.T) {
	claim := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "c"}, Spec: v1.PersistentVolumeClaimSpec{StorageClassName: ptr.To("fast")}}
	opts := plan.Options{Sources: plan.Sources{Claims: []*v1.PersistentVolumeClaim{claim}}}
	spec := "volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]\n" + app("volumeMounts: [{name: v, mountPath: /data}]")
	rule := func(class, kind, source string) nomad.Config {
		return nomad.Config{AllowVolumes: true, StorageClasses: map[string]nomad.Volume{class: {Type: kind, Source: source}}}
	}
	assert.Equal(t, "default_c", translateWith(t, rule("fast", "csi", "{namespace}_{claim}"), opts, spec).group().Volumes["v"].Source)
	assert.Equal(t, "default_c:/data", mounts(translateWith(t, rule("fast", "docker", "{namespace}_{claim}"), opts, spec).task())[0])
	assert.Nil(t, translateWith(t, rule("slow", "csi", "{namespace}_{claim}"), opts, spec).Request)

	claim.Spec.VolumeName = "theirs"
	assert.Nil(t, translateWith(t, rule("fast", "csi", "{volume}"), opts, spec).Request, "a claim does not get a volume by naming it")
}

// mounts returns a task's mounts, but for those of its own files.
func mounts(task *api.Task) (all []string) {
	for _, m := range task.Config["mount"].([]map[string]any) {
		if source := m["source"]; source != "hosts" && source != "termination-log" {
			all = append(all, fmt.Sprint(source, ":", m["target"]))
		}
	}
	return all
}

func TestSubPathsAreCheckedAndThenPinned(t *testing.T) {
	const whole = "volumeMounts: [{name: v, mountPath: /v}]"
	o := translate(t, nomad.Config{}, `
volumes: [{name: v}]
initContainers: [{name: init, image: i, `+whole+`}]
containers: [{name: part, image: i, volumeMounts: [{name: v, mountPath: /p, subPath: a/b}]}, {name: whole, image: i, `+whole+`}]`)
	const dir = "../podbridge_setup/local/volumes/v"
	tasks := o.group().Tasks
	assert.Equal(t, "podbridge_setup,init,podbridge_setup1", o.Job.Meta["podbridge.init"])
	assert.Equal(t, []string{"subpath", "/local/volumes/v", "a/b"}, tasks[4].Config["args"])
	assert.Equal(t, []string{dir + ":/v"}, mounts(tasks[0]), "it has ended by the check")
	assert.Equal(t, []string{dir + "/a/b:/p"}, mounts(tasks[1]))
	assert.Equal(t, []string{dir + ":/v", dir + "/a:/v/a", dir + "/a/b:/v/a/b"}, mounts(tasks[2]))
}

func TestOnlyPodsThatNeedThemGetOwnTasks(t *testing.T) {
	const (
		mountV = "volumeMounts: [{name: v, mountPath: /v}]"
		secret = "volumes: [{name: v, secret: {secretName: s}}]\n"
		token  = "volumes: [{name: kube-api-access-x, projected: {sources: [{serviceAccountToken: {path: token, expirationSeconds: 3607}}]}}]\n"
		dials  = "readinessProbe: {grpc: {port: 80}}"
	)
	mountToken := "volumeMounts: [{name: kube-api-access-x, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}]"
	opts := withSecret(map[string]string{"a": "1"})
	opts.Sources.Tokens = map[string]string{"": "jwt"}
	watching := nomad.Config{UnlimitedRetries: true}
	for _, c := range []struct {
		cfg        nomad.Config
		spec, want string
	}{
		{watching, token + app(mountToken), ""},
		{nomad.Config{}, token + app(mountToken), ""},
		{watching, app("livenessProbe: {exec: {command: ['true']}}"), ""},
		{watching, "volumes: [{name: v}]\n" + app(mountV), ""},
		{watching, "volumes: [{name: v, emptyDir: {sizeLimit: 1Gi}}]\n" + app(mountV), "podbridge_setup:prestart podbridge_helper:prestart"},
		{watching, app(dials), "podbridge_helper:prestart"},
		{nomad.Config{RouteToPods: true}, app(dials), ""},
		{watching, secret + app(mountV), "podbridge_setup:prestart podbridge_helper:poststart"},
		{nomad.Config{}, secret + app(mountV), "podbridge_setup:prestart podbridge_helper:prestart"},
	} {
		o := translateWith(t, c.cfg, opts, c.spec)
		var own []string
		for _, task := range o.group().Tasks[1:] {
			own = append(own, task.Name+":"+task.Lifecycle.Hook)
		}
		assert.Equal(t, c.want, strings.Join(own, " "), c.spec)
		for _, task := range o.group().Tasks {
			assert.Equal(t, []map[string]any{{"disable": true}}, task.Config["healthchecks"], "a kubelet runs no HEALTHCHECK")
			for _, template := range task.Templates {
				assert.Equal(t, c.cfg.UnlimitedRetries, template.Once == nil, "an outage must not kill %s", task.Name)
			}
		}
	}
}

func TestImageIsPulledByItsDigest(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	assert.Equal(t, "example.com:5000/app"+digest, translate(t, nomad.Config{}, "containers: [{name: app, image: 'example.com:5000/app:1"+digest+"'}]").task().Config["image"])

	opts := plan.Options{Sources: plan.Sources{Images: map[string]plan.ImageFacts{"app:1": {User: "7", Digest: digest[1:]}}}}
	assert.Equal(t, "app"+digest, translateWith(t, nomad.Config{}, opts, app("securityContext: {runAsNonRoot: true}")).task().Config["image"], "what was checked is what runs")
}

func TestPodOutlastsMissedHeartbeatsForItsToleration(t *testing.T) {
	const tolerant = "tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]\n"
	assert.Equal(t, time.Minute, *translate(t, nomad.Config{}, tolerant+app("")).group().Disconnect.LostAfter)
	assert.Contains(t, asJSON(t, translate(t, nomad.Config{Version: "1.6.3"}, app("")).group()), `"MaxClientDisconnect":300000000000`)
}

func TestSecretWithNoPrivateWay(t *testing.T) {
	const marker = "hunter2"
	env, file := app("envFrom: [{secretRef: {name: s}}]"), "volumes: [{name: v, secret: {secretName: s}}]\n"+app("volumeMounts: [{name: v, mountPath: /v}]")
	for name, c := range map[string]struct{ spec, key, value, inJob string }{
		"name":        {env, "a-b", marker + "${x}", marker + "${NOMAD_META_podbridge_dollar}{x}"},
		"long":        {env, "A", marker + strings.Repeat("x", 63<<10), marker},
		"long in env": {env, "A", marker + strings.Repeat("<", 11<<10), marker},
		"large file":  {file, "f", marker + strings.Repeat("x", 64<<10), "aHVudGVy"},
	} {
		t.Run(name, func(t *testing.T) {
			opts := withSecret(map[string]string{c.key: c.value})
			require.Nil(t, translateWith(t, nomad.Config{}, opts, c.spec).Request)

			opts.Policy.Allow = []string{string(podbridge.CodeSecretExposed)}
			req := translateWith(t, nomad.Config{}, opts, c.spec).Request
			require.NotNil(t, req)
			assert.Contains(t, asJSON(t, req.Reveal()), c.inJob)
			assert.NotContains(t, asJSON(t, req)+fmt.Sprintf("%v %#v", req.Reveal(), *req), c.inJob[:7])
		})
	}
}

func TestSecretFilesStayInMemoryOrAreRefused(t *testing.T) {
	many := map[string]string{}
	for i := range 200 {
		many[fmt.Sprint("key", i)] = "value"
	}
	for _, c := range []struct {
		data       map[string]string
		mode, want string
	}{
		{map[string]string{"a": "1"}, "0644", ""},
		{map[string]string{"a": "1"}, "0755", "refused SecretExposed"},
		{many, "0644", "refused SecretExposed"},
	} {
		for _, disabled := range []podbridge.Duties{0, podbridge.DutyFiles} {
			opts := withSecret(c.data)
			opts.DisabledDuties = disabled
			o := translateWith(t, nomad.Config{}, opts, "volumes: [{name: v, secret: {secretName: s, defaultMode: "+c.mode+"}}]\n"+app("volumeMounts: [{name: v, mountPath: /v}]"))
			assert.Contains(t, o.on(".secret"), c.want)
			assert.Equal(t, c.want != "", o.Request == nil)
		}
	}
}

func TestVariablesKeepToNomadsLimit(t *testing.T) {
	data := map[string]string{}
	for i := range 110 {
		data[fmt.Sprint("KEY_", i)] = fmt.Sprintf("hunter%01018d", i)
	}
	o := translateWith(t, nomad.Config{}, withSecret(data), app("envFrom: [{secretRef: {name: s}}]"))
	require.Len(t, o.Variables, 2)
	for _, v := range o.Variables {
		size := 0
		for name, value := range v.Items {
			size += len(name) + len(value)
		}
		assert.LessOrEqual(t, size, 64<<10)
	}
	assert.NotContains(t, asJSON(t, o.Job), "hunter")
}

func TestSecretsWithLikeNamesStayApart(t *testing.T) {
	o := translateWith(t, nomad.Config{}, withSecret(map[string]string{"A.B": "one", "A_B": "two", "A_B_2": "three"}), app("envFrom: [{secretRef: {name: s}}]"))
	for _, want := range []string{`"text_A_B":"one"`, `"text_A_B_2":"two"`, `"text_A_B_2_2":"three"`} {
		assert.Contains(t, asJSON(t, o.Variables[0].Items), want)
	}
}

func TestConfigValidate(t *testing.T) {
	for want, cfg := range map[string]nomad.Config{
		"driver":                {Driver: "podman"},
		"network":               {Network: "cni/"},
		"namespace":             {Namespace: "*"},
		"datacenters":           {Datacenters: []string{""}},
		"mhzPerCore":            {MHzPerCore: -1},
		"maxCores":              {MaxCores: -1},
		"maxKillTimeoutSeconds": {MaxKillTimeoutSeconds: -1},
		"claims":                {Claims: map[string]nomad.Volume{"no-namespace": {Type: "host", Source: "a"}}},
		"version":               {Version: "new"},
		"storageClasses":        {StorageClasses: map[string]nomad.Volume{"fast": {Type: "host", Source: "{claim}"}}},
		"devices":               {Devices: map[v1.ResourceName]string{"nvidia.com/gpu": ""}},
	} {
		_, _, err := plan.Translate(parsePod(t, app("")), plan.Options{}, cfg, nomad.Translate)
		require.ErrorIs(t, err, podbridge.ErrInvalid)
		assert.ErrorContains(t, err, "nomad: "+want+": ")
	}
}

func TestAnEmptyCommandDoesNotRunTheArgs(t *testing.T) {
	assert.Equal(t, "refused Altered", translate(t, nomad.Config{}, app(`command: [""], args: [reboot]`)).on("command"))
}
