package eci_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/eci/ecitest"
	"github.com/podbridge/podbridge/plan"
)

// trusting returns the rows with every annotation of theirs allowed.
func trusting(rows map[string]row) map[string]row {
	for name, r := range rows {
		for annotation := range r.annotations {
			r.cfg.AllowedAnnotations = append(r.cfg.AllowedAnnotations, "k8s.aliyun.com/"+annotation)
		}
		rows[name] = r
	}
	return rows
}

func TestAnnotations(t *testing.T) {
	network := eci.Config{VSwitches: []string{"vsw-a", "vsw-b"}, SecurityGroup: "sg-a", ResourceGroup: "rg-a"}
	runRows(t, trusting(map[string]row{
		"the operator's network": {cfg: network, annotations: params{"eci-vswitch": " "}, want: params{"VSwitchId": "vsw-a,vsw-b", "SecurityGroupId": "sg-a", "ResourceGroupId": "rg-a"}},
		"the pod's network": {
			cfg: network, annotations: params{"eci-vswitch": "vsw-1, vsw-2", "eci-security-group": "sg-1", "eci-schedule-strategy": "VSwitchRandom", "eci-enable-ipv6": "true"},
			want: params{"VSwitchId": "vsw-1,vsw-2", "SecurityGroupId": "sg-1", "ScheduleStrategy": "VSwitchRandom", "Ipv6AddressCount": "1"},
		},
		"spot": {
			annotations: params{"eci-spot-strategy": "SpotWithPriceLimit", "eci-spot-price-limit": "0.250", "eci-spot-duration": "0"},
			want:        params{"SpotStrategy": "SpotWithPriceLimit", "SpotPriceLimit": "0.25", "SpotDuration": "0"},
		},
		"spot without its price": {annotations: params{"eci-spot-strategy": "SpotWithPriceLimit"}, findings: []string{"@eci-spot-strategy refused Invalid"}},
		"settings without their switch": {
			annotations: params{"eci-spot-price-limit": "1", "eci-spot-duration": "1", "eci-with-eip": "false", "eip-bandwidth": "5"},
			want:        params{"SpotStrategy": absent, "SpotPriceLimit": absent, "SpotDuration": absent, "AutoCreateEip": absent, "EipBandwidth": absent},
			findings:    []string{"@eci-spot-price-limit dropped Ignored", "@eci-spot-duration dropped Ignored", "@eip-bandwidth dropped Ignored"},
		},
		"a new address": {annotations: params{"eci-with-eip": "true", "eip-bandwidth": "10"}, want: params{"AutoCreateEip": "true", "EipBandwidth": "10"}},
		"a given address": {
			annotations: params{"eci-with-eip": "true", "eci-eip-instanceid": "eip-1"},
			want:        params{"AutoCreateEip": absent, "EipInstanceId": "eip-1"}, findings: []string{"@eci-with-eip dropped Ignored"},
		},
		"images": {
			annotations: params{
				"eci-auto-imc": "false", "eci-image-cache": "true", "eci-image-snapshot-id": "imc-1", "acr-instance-ids": "cri-1,cn-beijing:cri-2",
				"plain-http-registry": "a.example.com:5000", "insecure-registry": "b.example.com",
			},
			want: params{
				"AutoMatchImageCache": "false", "ImageSnapshotId": "imc-1", "AcrRegistryInfo.1.InstanceId": "cri-1", "AcrRegistryInfo.1.RegionId": absent,
				"AcrRegistryInfo.2.InstanceId": "cri-2", "AcrRegistryInfo.2.RegionId": "cn-beijing", "PlainHttpRegistry": "a.example.com:5000", "InsecureRegistry": "b.example.com",
			},
			findings: []string{"@eci-image-cache dropped Ignored"},
		},
		"the machine": {
			annotations: params{
				"eci-ram-role-name": "reader", "eci-extra-ephemeral-storage": "50.5Gi", "eci-compute-category": "economy,general",
				"eci-gpu-driver-version": "tesla=525.85.12", "eci-max-pending-minute": "30",
			},
			want: params{"RamRoleName": "reader", "EphemeralStorage": "51", "ComputeCategory.2": "general", "GpuDriverVersion": "tesla=525.85.12", "MaxPendingMinute": "30"},
		},
		"a size":         {annotations: params{"eci-use-specs": "0.5-1536Mi"}, want: params{"Cpu": "0.5", "Memory": "1.5", "InstanceType": absent}},
		"instance types": {annotations: params{"eci-use-specs": "ecs.c6.xlarge, ecs.u1-c1m2.large"}, want: params{"InstanceType": "ecs.c6.xlarge,ecs.u1-c1m2.large", "Cpu": absent}},
		"both": {
			annotations: params{"eci-use-specs": "2-4Gi,4-8Gi,ecs.c6.xlarge"},
			want:        params{"Cpu": "2", "Memory": "4", "InstanceType": absent}, findings: []string{"@eci-use-specs approximated Differs"},
		},
		"too small a size": {
			container: "resources: {requests: {memory: 8Gi}}", annotations: params{"eci-use-specs": "2-4Gi"},
			want: params{"Memory": "4"}, findings: []string{"@eci-use-specs approximated Differs"},
		},
		"no parameter": {
			annotations: params{"eci-spot-fallback": "true", "eci-use-spec": "2-4Gi"},
			want:        params{"Cpu": absent}, findings: []string{"@eci-spot-fallback dropped Ignored", "@eci-use-spec dropped Ignored"},
		},
		"denied, under either name": {
			cfg:         eci.Config{DeniedAnnotations: []string{"k8s.aliyun.com/eci-ram-role-name", "k8s.aliyun.com/eci-imc-id"}},
			annotations: params{"eci-ram-role-name": "admin", "eci-image-snapshot-id": "imc-1"}, opts: allow("NotConfigured"),
			want:     params{"RamRoleName": absent, "ImageSnapshotId": absent},
			findings: []string{"@eci-ram-role-name refused NotConfigured", "@eci-image-snapshot-id refused NotConfigured"},
		},
	}))
}

func TestBandwidth(t *testing.T) {
	pod := row{}.pod(t)
	pod.Annotations = params{"kubernetes.io/ingress-bandwidth": "10M", "kubernetes.io/egress-bandwidth": "1M"}
	req, findings, err := translate(pod, plan.Options{})
	require.NoError(t, err)
	assert.Subset(t, deliver(t, req, ecitest.Options{}).Params, params{"IngressBandwidth": "10000000", "EgressBandwidth": "1000000"})
	assert.Equal(t, []string{
		"metadata.annotations[kubernetes.io/egress-bandwidth] approximated Unconfirmed",
		"metadata.annotations[kubernetes.io/ingress-bandwidth] approximated Unconfirmed",
	}, podScope(findings))
}

func TestTags(t *testing.T) {
	cfg := eci.Config{Tags: params{"team": "shop"}}
	tags := func(list string) params { return params{"eci-custom-tags": list} }
	// A pod with no UID or node has five tags of its own.
	runRows(t, map[string]row{
		"twenty":         {cfg: cfg, annotations: tags(repeat(14, "k#:a:b")), want: params{"Tag.6.Key": "team", "Tag.20.Key": "k14", "Tag.20.Value": "a:b"}},
		"one more":       {cfg: cfg, annotations: tags(repeat(15, "k#:v")), findings: []string{"@eci-custom-tags refused TooLarge"}},
		"the operator's": {cfg: cfg, annotations: tags("team:other"), findings: []string{"@eci-custom-tags refused Invalid"}},
		"the most of the operator's leave room for the stamp and the duties": {
			cfg:  eci.Config{Tags: params{"a": "", "b": "", "c": "", "d": "", "e": "", "f": "", "g": "", "h": "", "i": "", "j": ""}},
			opts: plan.Options{Node: plan.Node{Name: strings.Repeat("n", 253), ClusterUID: "stamp"}},
			want: params{"Tag.2.Value": "stamp", "Tag.19.Key": "podbridge.duties"},
		},
		"a long identity": {
			opts: plan.Options{Node: plan.Node{Cluster: strings.Repeat("c", 17*128)}}, findings: []string{"metadata.name refused TooLarge"},
		},
	})
}

func TestBadAnnotationsAreNamed(t *testing.T) {
	rows := map[string]row{}
	for name, values := range map[string][]string{
		"eci-use-specs":               {"large", "2-", "0-4Gi", "2-4Gb", ",", "1e999999999-1Gi"},
		"eci-vswitch":                 {",", repeat(11, "vsw-#")},
		"eci-schedule-strategy":       {"ordered"},
		"eci-spot-strategy":           {"spot"},
		"eci-spot-price-limit":        {"$1", "NaN", "Inf", "0"},
		"eci-with-eip":                {"yes"},
		"eip-bandwidth":               {"5M", "0"},
		"eci-max-pending-minute":      {"9", "1441"},
		"eci-extra-ephemeral-storage": {"lots", "-1Gi", "9Ei"},
		"acr-instance-ids":            {"cn-beijing:"},
		"eci-custom-tags":             {"podbridge.uid:other", "aliyun:x", "a:acs:x", "a:https://example.com", "a:1,a:2", ":v", strings.Repeat("k", 65)},
	} {
		for _, value := range values {
			rows[name+"="+value] = row{annotations: params{name: value}, findings: []string{"@" + name + " refused Invalid"}}
		}
	}
	runRows(t, trusting(rows))
}

func TestBadSettingsAreNamed(t *testing.T) {
	for setting, cfg := range map[string]eci.Config{
		"vSwitches":              {VSwitches: []string{"a,b"}},
		"tags[podbridge.name]":   {Tags: params{"podbridge.name": "x"}},
		"gpuInstanceTypes[t4]":   {GPUInstanceTypes: params{"t4": "ecs.t4"}},
		"defaultGPUInstanceType": {DefaultGPUInstanceType: repeat(6, "ecs.#")},
		"expansion":              {Expansion: "twice"},
		"deniedAnnotations":      {DeniedAnnotations: []string{"eci-vswitch"}},
	} {
		_, _, err := plan.Translate(row{}.pod(t), plan.Options{}, cfg, eci.Translate)
		assert.ErrorIs(t, err, podbridge.ErrInvalid)
		assert.ErrorContains(t, err, "eci: "+setting+": ")
	}
}
