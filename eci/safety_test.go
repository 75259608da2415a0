package eci_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/plan"
)

// exposing is secretHolding with the waiver that lets ECI show the value.
func exposing(value string) plan.Options {
	opts := secretHolding(value)
	opts.Policy.Allow = []string{string(podbridge.CodeSecretExposed)}
	return opts
}

func TestAPodChoosesNoAccessByItself(t *testing.T) {
	rows := map[string]row{}
	for name, sentAs := range map[string]string{
		"eci-ram-role-name": "RamRoleName", "eci-security-group": "SecurityGroupId", "eci-vswitch": "VSwitchId",
		"eci-with-eip": "AutoCreateEip", "eci-eip-instanceid": "EipInstanceId",
		"acr-instance-ids": "AcrRegistryInfo.1.InstanceId", "eci-imc-id": "ImageSnapshotId", "eci-image-snapshot-id": "ImageSnapshotId",
	} {
		asked, refused := params{name: "true"}, []string{"@" + name + " refused NotConfigured"}
		rows[name] = row{annotations: asked, cfg: eci.Config{InlineVolumes: true, AllowedAnnotations: []string{"k8s.aliyun.com/other"}}, findings: refused}
		rows[name+" waived"] = row{annotations: asked, opts: allow("NotConfigured"), want: params{sentAs: absent}, findings: refused}
		rows[name+" allowed"] = row{annotations: asked, cfg: eci.Config{AllowedAnnotations: []string{"k8s.aliyun.com/" + name}}, want: params{sentAs: "true"}}
	}
	for kind, source := range map[string]string{
		"flexVolume": "{driver: alicloud/disk, options: {volumeId: d-1}}",
		"csi":        "{driver: ossplugin.csi.alibabacloud.com, volumeAttributes: {bucket: b, ramRole: admin}}",
	} {
		rows[kind] = mounting(kind+": "+source, row{findings: []string{"spec.volumes[0]." + kind + " refused NotConfigured"}})
		rows[kind+" allowed"] = mounting(kind+": "+source, row{cfg: eci.Config{InlineVolumes: true}, want: params{"Volume.1.Type": "FlexVolume"}})
	}
	runRows(t, rows)
}

func TestASecretIsShownOnlyWithAWaiver(t *testing.T) {
	for field, r := range map[string]row{
		"spec.volumes[0].secret":        mounting("secret: {secretName: s}", row{}),
		"spec.volumes[0].flexVolume":    mounting("flexVolume: {driver: alicloud/oss, options: {akSecret: hunter2}}", row{}),
		"spec.initContainers[0].env[0]": {spec: "initContainers: [{name: init, image: i, " + fromSecret + "}]"},
		"c.args[0]":                     {container: fromSecret + ", args: [$(KEY)]"},
	} {
		cfg := eci.Config{InlineVolumes: true}
		_, findings, err := plan.Translate(r.pod(t), secretHolding("hunter2"), cfg, eci.Translate)
		assert.ErrorIs(t, err, podbridge.ErrRefused, field)
		assert.Contains(t, podScope(findings), field+" refused SecretExposed")

		req, _, err := plan.Translate(r.pod(t), exposing("hunter2"), cfg, eci.Translate)
		require.NoError(t, err, field)
		assert.Regexp(t, "hunter2|aHVudGVyMg==", fmt.Sprint(req.Params()), field)
	}
}

func TestTheTokenIsLeftOutUntilItMayBeShown(t *testing.T) {
	f := conformance.LoadFixture(t, "admitted")
	req, findings, err := translate(f.Pod, f.Options)
	require.NoError(t, err)
	assert.Empty(t, req.Spec().Volume)
	assert.Empty(t, req.Spec().Container[0].VolumeMount)
	assert.True(t, slices.ContainsFunc(findings, func(f podbridge.Finding) bool {
		return f.Code == podbridge.CodeSecretExposed && f.Severity == podbridge.Dropped
	}), findings)

	f.Options.Policy = exposing("").Policy
	req, _, err = translate(f.Pod, f.Options)
	require.NoError(t, err)
	assert.Len(t, req.Spec().Volume[0].ConfigFileVolume.ConfigFileToPath, 3)
	assert.Len(t, req.Spec().Container[0].VolumeMount, 1)
}

func TestAPodIsNotReadyOnLessThanItAsksFor(t *testing.T) {
	const ready = "Container.1.ReadinessProbe."
	refused := func(container, field string) row {
		return row{container: container, findings: []string{"c." + field + " refused Unsupported"}}
	}
	runRows(t, map[string]row{
		"gRPC":         refused("readinessProbe: {grpc: {port: 90}}", "readinessProbe.grpc"),
		"headers":      refused("readinessProbe: {httpGet: {port: 80, httpHeaders: [{name: A, value: b}]}}", "readinessProbe.httpGet.httpHeaders"),
		"another host": refused("readinessProbe: {tcpSocket: {port: 80, host: db}}", "readinessProbe"),
		"long command": refused("readinessProbe: {exec: {command: ["+repeat(21, "a")+"]}}", "readinessProbe"),
		"a hook":       refused("lifecycle: {postStart: {sleep: {seconds: 5}}}", "lifecycle.postStart"),
		"a startup probe alone holds it back": {
			container: "startupProbe: {tcpSocket: {port: 80}}", want: params{ready + "TcpSocket.Port": "80", ready + "FailureThreshold": "2147483647"},
			findings: []string{"c.startupProbe approximated Differs"},
		},
	})
}

func TestTheHostsAddressIsTheGroups(t *testing.T) {
	runRows(t, map[string]row{"in env": {
		container: "env: [{name: A, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}]",
		want:      params{"Container.1.EnvironmentVar.1.FieldRef.FieldPath": "status.podIP"},
	}})
	assert.Equal(t, "192.0.2.10", eci.Observe(stateOf[eci.State](t, placed+appRunning)).HostIP)
}
