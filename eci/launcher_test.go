package eci_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/plan"
)

const (
	launcher = "/.podbridge/launcher"
	dropsAll = "securityContext: {runAsUser: 0, capabilities: {drop: [ALL]}}"
)

var withLauncher = eci.Config{LauncherImage: "example.com/launcher:1"}

func TestTheLauncherGetsTheContainersSettings(t *testing.T) {
	settings := func(context, want string, findings ...string) row {
		return row{container: "command: [app], securityContext: {" + context + "}", cfg: withLauncher, findings: findings, want: params{
			"Container.1.EnvironmentVar.1.Value": want, "Container.1.SecurityContext.Capability.Add.1": absent,
		}}
	}
	const field = "c.securityContext."
	runRows(t, map[string]row{
		// NET_RAW is capability 13, and NET_BIND_SERVICE 10.
		"one capability": settings("runAsUser: 0, capabilities: {drop: [net_raw]}", "drop=2000 need=0 no-new-privileges=false seccomp=false"),
		"all but one": settings("runAsUser: 0, capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}",
			"drop=fffffffffffffbff need=400 no-new-privileges=false seccomp=false"),
		"no escalation": settings("runAsUser: 0, allowPrivilegeEscalation: false", "drop=0 need=0 no-new-privileges=true seccomp=false"),
		"seccomp": settings("seccompProfile: {type: RuntimeDefault}", "drop=0 need=0 no-new-privileges=false seccomp=true",
			field+"seccompProfile approximated Differs"),
		"another user": settings("runAsUser: 5, capabilities: {drop: [ALL]}", "drop=ffffffffffffffff need=0 no-new-privileges=false seccomp=false",
			field+"capabilities.drop approximated Differs"),
		"privileged wins":       settings("privileged: true, capabilities: {drop: [ALL]}", absent, field+"privileged approximated Unconfirmed"),
		"nothing asks for it":   {cfg: withLauncher, want: params{"InitContainer.1.Name": absent, "Volume.1.Name": absent, "Container.1.Command.1": absent}},
		"no image of it is set": {container: "command: [app], " + dropsAll, findings: []string{field + "capabilities.drop refused Unsupported"}},
		"a profile of the node's": {
			container: "command: [app], securityContext: {seccompProfile: {type: Localhost, localhostProfile: a}}", cfg: withLauncher,
			findings: []string{field + "seccompProfile refused Unsupported"},
		},
	})
}

func TestEveryCommandGoesThroughTheLauncher(t *testing.T) {
	const c = "Container.1."
	runRows(t, map[string]row{
		"probes and hooks": {
			container: dropsAll + ", command: [app], args: [a], livenessProbe: {exec: {command: [live]}}, readinessProbe: {exec: {command: [ready]}}," +
				"lifecycle: {postStart: {exec: {command: [warm]}}, preStop: {sleep: {seconds: 1}}}",
			spec: "initContainers: [{name: init, image: i}]", cfg: withLauncher,
			want: params{
				"InitContainer.1.Image": "example.com/launcher:1", "InitContainer.1.Arg.2": launcher, "InitContainer.2.Name": "init",
				"InitContainer.2.Command.1": absent, "InitContainer.2.VolumeMount.1.Name": absent,
				c + "VolumeMount.1.MountPath": "/.podbridge", c + "VolumeMount.1.ReadOnly": "true",
				c + "Command.1": launcher, c + "Command.2": "app", c + "Arg.1": "a",
				c + "LivenessProbe.Exec.Command.1": launcher, c + "ReadinessProbe.Exec.Command.1": launcher, c + "ReadinessProbe.Exec.Command.2": "ready",
				c + "LifecyclePostStartHandlerExec.1": launcher, c + "LifecyclePreStopHandlerExec.1": launcher,
				"Tag.6.Key": absent, // No duty: the image can't be changed.
			},
			findings: []string{"c.lifecycle.preStop approximated Differs"},
		},
		"the probes that ECI lacks": {
			container: dropsAll + ", command: [app], readinessProbe: {grpc: {port: 90, service: shop}}," +
				"livenessProbe: {httpGet: {port: 443, scheme: HTTPS, path: /up, httpHeaders: [{name: Cookie, value: a=b}]}}",
			cfg: withLauncher, want: params{
				c + "ReadinessProbe.Exec.Command.2": "--grpc", c + "ReadinessProbe.Exec.Command.4": "90", c + "ReadinessProbe.Exec.Command.5": "shop",
				c + "LivenessProbe.Exec.Command.2": "--get", c + "LivenessProbe.Exec.Command.3": "https",
				c + "LivenessProbe.Exec.Command.5": "/up", c + "LivenessProbe.Exec.Command.6": "Cookie: a=b",
			},
		},
		"its settings can't be replaced": {
			container: dropsAll + ", command: [app], env: [{name: PODBRIDGE_LAUNCHER}], volumeMounts: [{name: v, mountPath: /.podbridge/launcher}]",
			spec:      "volumes: [{name: v}]", cfg: withLauncher, findings: []string{"c.env[0] refused Invalid", "c.volumeMounts[0] refused Invalid"},
		},
		"nor its name taken": {spec: "initContainers: [{name: podbridge-launcher, image: i}]", findings: []string{"spec.initContainers[0].name refused Invalid"}},
	})
}

func TestTheLauncherRunsTheImagesEntrypoint(t *testing.T) {
	const c, digest = "Container.1.", "sha256:0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b0a1b"
	known := plan.Options{Sources: plan.Sources{Images: map[string]plan.ImageFacts{"app:1": {Digest: digest, Entrypoint: []string{"/entry"}, Cmd: []string{"$$"}}}}}
	expanding := eci.Config{LauncherImage: withLauncher.LauncherImage, Expansion: eci.ExpansionKubelet}
	runRows(t, map[string]row{
		"with its arguments": {container: dropsAll, cfg: expanding, opts: known, want: params{c + "Image": "app@" + digest, c + "Command.2": "/entry", c + "Arg.1": "$$$$"}},
		"with the pod's":     {container: dropsAll + ", args: [a]", cfg: withLauncher, opts: known, want: params{c + "Command.2": "/entry", c + "Arg.1": "a", c + "Arg.2": absent}},
		"unless it is replaced": {
			container: dropsAll + ", command: [a]", cfg: withLauncher, opts: known, want: params{c + "Image": "app:1", c + "Command.2": "a", c + "Arg.1": absent},
		},
		"it is not known": {container: dropsAll, cfg: withLauncher, findings: []string{"c.securityContext.capabilities.drop refused Unsupported"}},
		"a check assumes it, and the launcher": {
			container: dropsAll, opts: plan.Options{LookUpImages: true, AssumeReferences: true}, want: params{c + "Command.1": launcher},
			findings: []string{"c.image approximated Assumed", "spec.containers approximated Assumed"},
		},
	})
	_, _, err := plan.Translate(row{container: dropsAll}.pod(t), plan.Options{LookUpImages: true}, withLauncher, eci.Translate)
	assert.ErrorIs(t, err, podbridge.ErrMissingReference, "the host looks the image up")
}

func TestASecretWordStaysRedactedBehindTheLauncher(t *testing.T) {
	req, _, err := plan.Translate(row{container: dropsAll + ", command: [app, $(KEY)], " + fromSecret}.pod(t), exposing("hunter2"), withLauncher, eci.Translate)
	require.NoError(t, err)
	shown, err := req.MarshalJSON()
	require.NoError(t, err)
	assert.Contains(t, string(shown), `"Container.1.Command.2":"app","Container.1.Command.3":"[redacted]"`)
}

func TestTheLaunchersOwnContainerIsNotThePods(t *testing.T) {
	seen := eci.Observe(stateOf[eci.State](t, placed+"Status: Pending, "+appWaiting+
		", InitContainers: [{Name: podbridge-launcher, CurrentState: {State: Waiting, Reason: ErrImagePull, Message: denied}}]"))
	assert.Len(t, seen.Containers, 1)
	assert.Equal(t, "ErrImagePull: The launcher can't be installed: denied", seen.Reason+": "+seen.Message)
}
