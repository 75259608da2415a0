package eci_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/plan"
)

const (
	podIPVariable = "{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}"
	fromSecret    = "env: [{name: KEY, valueFrom: {secretKeyRef: {name: s, key: k}}}]"
)

func secretHolding(value string) plan.Options {
	secret := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s"}, Data: map[string][]byte{"k": []byte(value)}}
	return plan.Options{Sources: plan.Sources{Secrets: []*v1.Secret{secret}}}
}

func allow(entry string) plan.Options {
	return plan.Options{Policy: podbridge.Policy{Allow: []string{entry}}}
}

func TestExpansion(t *testing.T) {
	const text = "env: [{name: A, value: x}], args: ['echo $$$$ $$(A)', '$(date) ${A} $A']"
	const withIP = "env: [{name: A, value: 'a$$$(IP)'}, " + podIPVariable + ", {name: B, value: 'b$$$(IP)'}]"
	runRows(t, map[string]row{
		"unknown": {
			container: text, want: params{"Container.1.Arg.1": "echo $$ $(A)", "Container.1.Arg.2": "$(date) ${A} $A"},
			findings: []string{"c.args[0] approximated Unconfirmed"},
		},
		"none": {container: text, cfg: eci.Config{Expansion: eci.ExpansionNone}, want: params{"Container.1.Arg.1": "echo $$ $(A)"}},
		"kubelet": {
			container: text, cfg: eci.Config{Expansion: eci.ExpansionKubelet},
			want: params{"Container.1.Arg.1": "echo $$$$ $$(A)", "Container.1.Arg.2": "$(date) ${A} $A"},
		},
		"the IP comes before the values that use it": {container: withIP, cfg: eci.Config{Expansion: eci.ExpansionKubelet}, want: params{
			"Container.1.EnvironmentVar.1.Key": "IP", "Container.1.EnvironmentVar.1.Value": absent,
			"Container.1.EnvironmentVar.2.Value": "a$$$$(IP)", "Container.1.EnvironmentVar.3.Value": "b$$$(IP)",
		}},
		"the IP inside text needs expansion": {
			container: withIP, cfg: eci.Config{Expansion: eci.ExpansionNone}, findings: []string{"c.env[2] refused Unsupported"},
		},
		"the IP alone needs none": {
			container: "env: [" + podIPVariable + ", {name: SAME, value: $(IP)}]", cfg: eci.Config{Expansion: eci.ExpansionNone},
			want: params{"Container.1.EnvironmentVar.2.Key": "SAME", "Container.1.EnvironmentVar.2.FieldRef.FieldPath": "status.podIP"},
		},
		"podIPs is the one address": {
			container: "env: [{name: A, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}]",
			want:      params{"Container.1.EnvironmentVar.1.FieldRef.FieldPath": "status.podIP"},
		},
		"podIPs with IPv6": {
			container: "env: [{name: A, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}]", annotations: params{"eci-enable-ipv6": "true"},
			findings: []string{"c.env[0].valueFrom.fieldRef refused Unsupported"},
		},
	})
}

func TestEnvAndArgvLimits(t *testing.T) {
	var services []*v1.Service
	for _, name := range strings.Split("kubernetes,"+repeat(40, "svc#"), ",") {
		services = append(services, &v1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.ServiceSpec{ClusterIP: "192.0.2.1", Ports: []v1.ServicePort{{Port: 80}}}})
	}
	long := strings.Repeat("é", 257)
	runRows(t, map[string]row{
		"at every limit": {
			container: "args: [" + repeat(10, "a") + "], command: [" + repeat(20, long[2:]) + "], env: [" + repeat(241, "{name: A#, value: "+long[2:]+"}") + "]",
			want:      params{"Container.1.Arg.10": "a", "Container.1.EnvironmentVar.241.Value": long[2:]},
		},
		"past the manual": {
			container: "args: [" + repeat(101, "a") + "], command: [" + long + "], env: [{name: a.b, value: x}, {name: B, value: " + long + "}]",
			want:      params{"Container.1.Arg.101": "a", "Container.1.Command.1": long, "Container.1.EnvironmentVar.2.Key": "a.b"},
			findings: []string{
				"c.args approximated Unconfirmed", "c.command[0] approximated Unconfirmed",
				"c.env[0] approximated Unconfirmed", "c.env[1] approximated Unconfirmed",
			},
		},
		"past the schema": {
			container: "args: [" + repeat(102, "a") + "], env: [" + repeat(242, "{name: A#}") + "], ports: [" + repeat(102, "{containerPort: #}") + "]",
			findings:  []string{"c.args refused TooLarge", "c.env refused TooLarge", "c.ports refused TooLarge"},
		},
		"service links give way": {
			container: "env: [{name: Z}]", opts: plan.Options{Sources: plan.Sources{Services: services}},
			want:     params{"Container.1.EnvironmentVar.1.Key": "KUBERNETES_PORT", "Container.1.EnvironmentVar.8.Key": "Z"},
			findings: []string{"spec.enableServiceLinks dropped Unsupported"},
		},
		"bytes that are no text": {container: fromSecret, opts: secretHolding("\xff\xfe"), findings: []string{"c.env[0] refused Altered"}},
	})
}

func TestSize(t *testing.T) {
	limits := func(cpu, memory string) string {
		return "resources: {limits: {cpu: " + cpu + ", memory: " + memory + "}}"
	}
	rounded := []string{"c.resources.limits[memory] approximated Rounded"}
	defaults := plan.Options{Node: plan.Node{DefaultResources: v1.ResourceList{"cpu": resource.MustParse("500m"), "memory": resource.MustParse("1Gi")}}}
	runRows(t, map[string]row{
		"nothing":            {want: params{"Cpu": absent, "Memory": absent, "Container.1.Cpu": absent}},
		"the node's default": {opts: defaults, want: params{"Cpu": "0.5", "Memory": "1", "Container.1.Memory": absent}},
		"a sold size":        {container: limits("2", "1Gi"), want: params{"Cpu": "2", "Memory": "1"}},
		"memory raises CPU":  {container: limits("100m", "9Gi"), want: params{"Cpu": "2", "Memory": "16", "Container.1.Cpu": "0.1", "Container.1.Memory": "9"}, findings: rounded},
		"CPU raises memory":  {container: limits("9", "1Gi"), want: params{"Cpu": "12", "Memory": "12"}, findings: rounded},
		"CPU alone rounds":   {container: limits("3", "8Gi"), want: params{"Cpu": "4", "Memory": "8"}, findings: []string{"c.resources.limits[cpu] approximated Rounded"}},
		"the largest":        {container: limits("64", "512Gi"), want: params{"Cpu": "64", "Memory": "512"}},
		"too large":          {container: limits("65", "1Gi"), findings: []string{"c.resources.limits[cpu] refused NotConfigured"}},
		"a request is no limit": {
			container: "resources: {requests: {cpu: 1, memory: 4Gi}}", want: params{"Cpu": "1", "Memory": "4", "Container.1.Cpu": absent, "Container.1.Memory": absent},
		},
		"no memory asked for": {
			container: "resources: {requests: {cpu: 250m}}", want: params{"Cpu": "0.25", "Memory": "0.5"},
			findings: []string{"c.resources.requests[cpu] approximated Rounded", "c.resources.requests[memory] approximated Defaulted"},
		},
		"init containers don't add up": {
			container: limits("1", "4Gi"), spec: "initContainers: [" + repeat(2, "{name: i#, image: i, "+limits("2", "1Gi")+"}") + "]",
			want: params{"Cpu": "2", "Memory": "4", "InitContainer.2.Cpu": "2"},
		},
		"storage within the free 30 GiB": {container: "resources: {requests: {ephemeral-storage: 30Gi}}", want: params{"EphemeralStorage": absent}},
		"storage beyond it":              {container: "resources: {requests: {ephemeral-storage: 50001Mi}}", want: params{"EphemeralStorage": "19"}},
		"the most storage":               {container: "resources: {requests: {ephemeral-storage: 5030Gi}}", want: params{"EphemeralStorage": "5000"}},
		"too much storage": {
			container: "resources: {requests: {ephemeral-storage: 5031Gi}}", findings: []string{"c.resources.requests[ephemeral-storage] refused TooLarge"},
		},
		"too much extra storage": {annotations: params{"eci-extra-ephemeral-storage": "5001"}, findings: []string{"@eci-extra-ephemeral-storage refused TooLarge"}},
		"a large emptyDir": {
			container: "volumeMounts: [{name: v, mountPath: /v}]", spec: "volumes: [{name: v, emptyDir: {sizeLimit: 100Gi}}]",
			want: params{"EphemeralStorage": "70", "Volume.1.EmptyDirVolume.SizeLimit": "100Gi"}, findings: []string{"spec.volumes[0].emptyDir.sizeLimit approximated Unconfirmed"},
		},
	})
}

func TestGPUs(t *testing.T) {
	const gpus = "resources: {limits: {nvidia.com/gpu: 2}}"
	cfg := eci.Config{GPUInstanceTypes: params{"gpu=a10": "ecs.a10", "gpu=t4": "ecs.t4,ecs.t4b"}, DefaultGPUInstanceType: "ecs.any"}
	runRows(t, map[string]row{
		"no type":       {container: gpus, findings: []string{"c.resources.limits[nvidia.com/gpu] refused NotConfigured"}},
		"the default":   {container: gpus, spec: "nodeSelector: {gpu: h100}", cfg: cfg, want: params{"InstanceType": "ecs.any", "Container.1.Gpu": "2", "Cpu": absent}},
		"node selector": {container: gpus, spec: "nodeSelector: {gpu: t4}", cfg: cfg, want: params{"InstanceType": "ecs.t4,ecs.t4b"}},
		"annotation":    {container: gpus, spec: "nodeSelector: {gpu: t4}", cfg: cfg, annotations: params{"eci-use-specs": "ecs.mine"}, want: params{"InstanceType": "ecs.mine"}},
		"a size is no type": {
			container: gpus, cfg: cfg, annotations: params{"eci-use-specs": "2-4Gi"},
			want: params{"InstanceType": "ecs.any", "Cpu": absent}, findings: []string{"@eci-use-specs dropped Ignored"},
		},
		"only for pods that ask": {spec: "nodeSelector: {gpu: t4}", cfg: cfg, want: params{"InstanceType": absent}},
		"another vendor's":       {container: "resources: {limits: {amd.com/gpu: 1}}", cfg: cfg, findings: []string{"c.resources.limits[amd.com/gpu] refused Unsupported"}},
	})
}

func TestProbesAndHooks(t *testing.T) {
	const live = "Container.1.LivenessProbe."
	runRows(t, map[string]row{
		"no probe":   {want: params{live + "Exec.Command": absent, live + "PeriodSeconds": absent}},
		"HTTPS":      {container: "livenessProbe: {httpGet: {port: 443, path: '/a?b', scheme: HTTPS}}", want: params{live + "HttpGet.Scheme": "HTTPS", live + "HttpGet.Path": "/a?b"}},
		"gRPC":       {container: "livenessProbe: {grpc: {port: 9000}}", want: params{live + "TcpSocket.Port": "9000"}, findings: []string{"c.livenessProbe.grpc dropped Unsupported"}},
		"other host": {container: "livenessProbe: {tcpSocket: {port: 80, host: db}}", want: params{live + "TcpSocket.Port": absent}, findings: []string{"c.livenessProbe dropped Unsupported"}},
		"headers": {
			container: "livenessProbe: {httpGet: {port: 80, httpHeaders: [{name: Host, value: shop}]}}",
			want:      params{live + "TcpSocket.Port": "80", live + "HttpGet.Port": absent}, findings: []string{"c.livenessProbe.httpGet.httpHeaders dropped Unsupported"},
		},
		"long command": {container: "livenessProbe: {exec: {command: [" + repeat(21, "a") + "]}}", want: params{live + "Exec.Command.1": absent}, findings: []string{"c.livenessProbe dropped Unsupported"}},
		"two successes": {
			container: "readinessProbe: {tcpSocket: {port: 80}, successThreshold: 2}",
			want:      params{"Container.1.ReadinessProbe.SuccessThreshold": "1"}, findings: []string{"c.readinessProbe.successThreshold approximated Differs"},
		},
		"a slow starter is not killed": {
			container: "livenessProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 9}, startupProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 5, periodSeconds: 2, failureThreshold: 30}",
			want:      params{live + "InitialDelaySeconds": "65"}, findings: []string{"c.startupProbe approximated Differs"},
		},
		"a hook's host and headers": {container: "lifecycle: {postStart: {httpGet: {port: 80, host: db, httpHeaders: [{name: A, value: b}]}}}", want: params{
			"Container.1.LifecyclePostStartHandlerHttpGetHost": "db", "Container.1.LifecyclePostStartHandlerHttpGetHttpHeader.1.Value": "b",
		}},
		"sleep": {
			container: "lifecycle: {preStop: {sleep: {seconds: 5}}}",
			want:      params{"Container.1.LifecyclePreStopHandlerExec.1": "sleep", "Container.1.LifecyclePreStopHandlerExec.2": "5"},
			findings:  []string{"c.lifecycle.preStop approximated Differs"},
		},
	})
}

func TestSecurityAndNetwork(t *testing.T) {
	runRows(t, map[string]row{
		"all that ECI has": {
			container: "securityContext: {runAsUser: 0, runAsGroup: 0, privileged: true, readOnlyRootFilesystem: true, capabilities: {add: [NET_ADMIN]}}, stdin: true, tty: true",
			spec:      "shareProcessNamespace: true, terminationGracePeriodSeconds: 0",
			want: params{
				"Container.1.SecurityContext.RunAsUser": "0", "Container.1.SecurityContextRunAsGroup": "0", "Container.1.SecurityContextPrivileged": "true",
				"Container.1.SecurityContext.ReadOnlyRootFilesystem": "true", "Container.1.SecurityContext.Capability.Add.1": "NET_ADMIN",
				"Container.1.Stdin": "true", "Container.1.Tty": "true", "ShareProcessNamespace": "true", "TerminationGracePeriodSeconds": "0",
			},
			findings: []string{"c.securityContext.privileged approximated Unconfirmed"},
		},
		"an init container has less": {
			spec:     "securityContext: {runAsGroup: 5, runAsNonRoot: true}, initContainers: [{name: init, image: i}]",
			findings: []string{"spec.securityContext.runAsGroup refused Unsupported", "spec.securityContext.runAsNonRoot refused Unsupported"},
		},
		"sysctls": {
			spec: "securityContext: {sysctls: [{name: net/core/somaxconn, value: '9'}, {name: net.ipv4.ping_group_range, value: 0 9}, {name: kernel.shm_rmid_forced, value: '1'}]}",
			want: params{
				"HostSecurityContext.Sysctl.1.Name": "net.core.somaxconn", "SecurityContext.Sysctl.1.Value": "0 9", "HostSecurityContext.Sysctl.2.Name": "kernel.shm_rmid_forced",
			},
			findings: []string{"spec.securityContext.sysctls[2] approximated Unconfirmed"},
		},
		"DNS on top of the VPC's": {
			spec: "dnsPolicy: Default, dnsConfig: {searches: [corp.example]}", want: params{"DnsPolicy": "Default", "DnsConfig.Search.1": "corp.example"},
			findings: []string{"spec.dnsConfig approximated Unconfirmed"},
		},
		"ECI's own ports": {
			container: "ports: [{containerPort: 111}, {containerPort: 80}, {containerPort: 10250}, {containerPort: 10255}]", want: params{"Container.1.Port.3.Port": "10250"},
			findings: []string{"c.ports[0] approximated Differs", "c.ports[2] approximated Differs", "c.ports[3] approximated Differs"},
		},
		"SCTP leaves no gap": {
			container: "ports: [{containerPort: 1, protocol: SCTP}, {containerPort: 2}]", want: params{"Container.1.Port.1.Port": "2"},
			findings: []string{"c.ports[0].protocol dropped Unsupported"},
		},
	})
}

func TestRegistriesAndContainersAreBounded(t *testing.T) {
	logins := plan.Options{Sources: plan.Sources{Secrets: []*v1.Secret{{
		ObjectMeta: metav1.ObjectMeta{Name: "s"}, Type: v1.SecretTypeDockercfg,
		StringData: params{v1.DockerConfigKey: `{"*.example.com": {"username": "robot", "password": "hunter2"}}`},
	}}}}
	pulling := func(n int, image string) string {
		return "imagePullSecrets: [{name: s}], initContainers: [" + repeat(n, "{name: i#, image: "+image+"}") + "]"
	}
	runRows(t, map[string]row{
		"one login for one registry": {
			spec: pulling(2, "r.example.com/app#"), opts: logins,
			want: params{"ImageRegistryCredential.1.Server": "r.example.com", "ImageRegistryCredential.2.Server": absent},
		},
		"twelve registries": {
			spec: pulling(12, "r#.example.com/app"), opts: logins,
			want:     params{"ImageRegistryCredential.11.Password": "hunter2", "ImageRegistryCredential.12.Server": absent},
			findings: []string{"spec.imagePullSecrets[0] dropped Unsupported"},
		},
		"sidecars count as containers": {
			spec: "initContainers: [" + repeat(41, "{name: s#, image: i, restartPolicy: Always}") + "]",
			findings: append(strings.Split(repeat(40, "spec.initContainers[#].restartPolicy approximated Differs"), ","),
				"spec.initContainers[0].restartPolicy approximated Differs", "spec.containers refused TooLarge"),
		},
	})
}

func TestAnInitContainersUserIsCheckedInItsImage(t *testing.T) {
	const digest = "sha256:0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b"
	const spec = "securityContext: {runAsNonRoot: true}, initContainers: [{name: init, image: 'init:1'}]"
	runsAs := func(user string) plan.Options {
		return plan.Options{LookUpImages: true, Sources: plan.Sources{Images: map[string]plan.ImageFacts{"init:1": {User: user, Digest: digest}}}}
	}
	runRows(t, map[string]row{
		"not root": {spec: spec, opts: runsAs("1000"), want: params{
			"InitContainer.1.Image": "init@" + digest, "Container.1.Image": "app:1", "Container.1.SecurityContextRunAsNonRoot": "true",
		}},
		"root": {spec: spec, opts: runsAs(""), findings: []string{"spec.securityContext.runAsNonRoot refused Invalid"}},
	})
}

func TestAHardenedPodNeedsOneWaiver(t *testing.T) {
	const confined = "securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}"
	pod := row{
		container: confined,
		spec:      "securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}, initContainers: [{name: init, image: i, " + confined + "}]",
	}.pod(t)
	opts := plan.Options{LookUpImages: true, Sources: plan.Sources{Images: map[string]plan.ImageFacts{"i": {User: "1000"}}}}
	_, _, err := translate(pod, opts)
	require.ErrorIs(t, err, podbridge.ErrRefused)

	opts.Policy.Allow = []string{podbridge.AllowRestricted}
	req, _, err := translate(pod, opts)
	require.NoError(t, err)
	assert.True(t, req.Spec().InitContainer[0].SecurityContext.ReadOnlyRootFilesystem)
}
