package eci_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/plan"
)

func TestTheHostGetsOnlyWhatECICannotDo(t *testing.T) {
	const duties, ready = "Tag.6.Value", "Container.1.ReadinessProbe."
	const grpc, tcp = "readinessProbe: {grpc: {port: 90}}", "{tcpSocket: {port: 80}}"
	inVPC := eci.Config{InVPC: true}
	runRows(t, map[string]row{
		"nothing is offered": {
			container: grpc, cfg: inVPC, opts: plan.Options{DisabledDuties: podbridge.AllDuties()}, findings: []string{"c.readinessProbe.grpc refused Unsupported"},
		},
		"no route to the pod": {
			container: grpc, opts: allow("Unsupported"), want: params{duties: "images", ready + "TcpSocket.Port": "90"},
			findings: []string{"c.readinessProbe.grpc refused Unsupported"},
		},
		"gRPC":    {container: grpc, cfg: inVPC, want: params{duties: "readiness,images", ready + "TcpSocket.Port": absent}},
		"headers": {container: "readinessProbe: {httpGet: {port: 80, httpHeaders: [{name: A, value: b}]}}", cfg: inVPC, want: params{duties: "readiness,images"}},
		"what is exact stays": {
			container: "readinessProbe: " + tcp + ", livenessProbe: " + tcp + ", lifecycle: {postStart: {exec: {command: [warm]}}}",
			spec:      "restartPolicy: Never, activeDeadlineSeconds: 9", cfg: inVPC,
			want: params{
				duties: absent, ready + "TcpSocket.Port": "80", "Container.1.LivenessProbe.TcpSocket.Port": "80",
				"Container.1.LifecyclePostStartHandlerExec.1": "warm", "ActiveDeadlineSeconds": "9",
			},
		},
		"the host runs no command": {
			container: "readinessProbe: {exec: {command: [up]}, successThreshold: 2}", cfg: inVPC,
			want: params{duties: "images", ready + "Exec.Command.1": "up"}, findings: []string{"c.readinessProbe.successThreshold approximated Differs"},
		},
		"nor probes another host": {
			container: "readinessProbe: {grpc: {port: 90}}, startupProbe: {tcpSocket: {port: 80, host: db}}", cfg: inVPC,
			want: params{duties: "readiness,images"}, findings: []string{"c.startupProbe dropped Unsupported"},
		},
		"liveness still waits for a startup probe": {
			container: "startupProbe: " + tcp + ", livenessProbe: " + tcp, cfg: inVPC,
			want:     params{duties: "startup,images", "Container.1.LivenessProbe.InitialDelaySeconds": "30"},
			findings: []string{"c.startupProbe approximated Differs"},
		},
		"a sidecar holds the others back only while it starts": {
			spec: sidecars("startupProbe: " + tcp + ", " + grpc), cfg: inVPC,
			want:     params{duties: "readiness,startup,images", ready + "TcpSocket.Port": "80"},
			findings: []string{"spec.initContainers[0].restartPolicy approximated Differs", "spec.initContainers[0].startupProbe approximated Differs"},
		},
		"no room for the tag": {annotations: params{"eci-custom-tags": repeat(15, "k#:v")}, want: params{"Tag.20.Key": "k15"}},
	})
}

func TestObserveLeavesTheHostItsDuties(t *testing.T) {
	const app = "Status: Running, Containers: [{Name: app, Image: 'app:2', Ready: true, " + running + "}]"
	plain := eci.Observe(stateOf[eci.State](t, app)).Containers[0]
	assert.Equal(t, ptr.To(true), plain.Ready)
	assert.Empty(t, plain.Image)

	tagged := stateOf[eci.State](t, app+", Tags: [{Key: podbridge.duties, Value: 'readiness,images,newer'}]")
	assert.Equal(t, podbridge.DutyReadiness|podbridge.DutyImages, tagged.Duties())
	assert.Nil(t, eci.Observe(tagged).Containers[0].Ready)
	assert.Equal(t, "app:2", eci.Observe(tagged).Containers[0].Image)
}
