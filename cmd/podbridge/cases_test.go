package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
)

// These inputs were reduced from public bug reports. Each row has what the output must hold, and must not.
func TestReportedCases(t *testing.T) {
	for _, tc := range []struct {
		input      string
		args       []string
		code       int
		has, lacks string
	}{
		{"cap-prefix.yaml", []string{"translate", "--to=docker"}, exitOK, `capabilities.add\[0\]","code":"Ignored`, `"CapAdd":\[[^]]*SYS_ADMIN`},
		{"chart-folder", []string{"check"}, exitOK, `(?s)default/p .*Chart.yaml.*patch.yaml.*template.yaml`, "default/shop"},
		{"custom-resource-pods.yaml", []string{"check", "--to=eci"}, exitRefused,
			`(?s)default/herd +refused.*default/front +ok.*default/plain +ok.*yaml:19: .*Not checked: 1 .*yaml:9: not checked: this Workflow`, "Invalid"},
		{"job-restart-policy.yaml", []string{"check"}, exitRefused, `(?s)spec.restartPolicy .*\(Invalid\).*Never or\s+OnFailure`, `default/tally.* (ok|differs)`},
		{"job-restart-policy.yaml", []string{"translate", "--to=docker"}, exitRefused, `yaml:7: default/tally: spec.restartPolicy`, `"request"`},
		{"port-name-long.yaml", []string{"check", "--allow=spec"}, exitRefused, `(?s)\(Invalid\).*yaml:11: .*at most 15`, "To waive"},
		{"image-healthcheck.yaml", []string{"translate", "--to=docker"}, exitOK, `"Test":\["NONE"\]`, `"refused"`},
		{"image-healthcheck.yaml", []string{"translate", "--to=nomad"}, exitOK, `"healthchecks":\[?\{"disable":true|HEALTHCHECK`, `"refused"`},
		{"duplicate-key.yaml", []string{"translate", "--to=docker"}, exitOK, `(?s)app:2.*warning: .*duplicate key`, "app:1"},
		{"hardened.yaml", []string{"check", "--to=docker,nomad"}, exitOK, "default/hardened", "waived on"},
		{"hardened.yaml", []string{"check", "--to=eci"}, exitOK, `(?s)default/hardened +differs.*the launcher`, "To waive"},
		{"nomad-cap-added-and-dropped.yaml", []string{"translate", "--to=nomad"}, exitOK, `(?i)"cap_drop":\[[^]]*chown`, "cap_add"},
		{"nomad-nested-mount.yaml", []string{"translate", "--to=nomad"}, exitOK, `volumes/a/conf\.d"`, `"severity":"refused"`},
		{"nomad-tag-and-digest.yaml", []string{"translate", "--to=nomad"}, exitOK, `"image":"example.com/app@sha256:a{64}"`, `"image":"example.com/app:1`},
		{"nomad-tmpfs-mode.yaml", []string{"translate", "--to=nomad"}, exitOK, `"source":"../app/local","target":"/run"`, `"type":"tmpfs"`},
		{"service-link-no-cluster-ip.yaml", []string{"translate", "--to=docker"}, exitOK, `(?s)--db=assumed:5432.*no cluster IP`, `--db=\$`},
		{"subpathexpr-node-name.yaml", []string{"check", "--to=docker", "--details"}, exitOK, `\(Assumed\)`, "Invalid"},
		{"sysctl-slashes.yaml", []string{"translate", "--to=docker"}, exitOK, `"net.ipv4.ip_unprivileged_port_start":"80"`, "net/ipv4"},
		{"sysctl-slashes.yaml", []string{"translate", "--to=nomad"}, exitOK, `"net.ipv4.ip_unprivileged_port_start":"80"`, "net/ipv4"},
		{"terminal-controls.yaml", []string{"translate", "--to=eci"}, exitOK, `\\u009b2J \\u009d0;title\\u009c \\u202e`, "[\u009b\u009d\u202e]"},
	} {
		got := invoke("", append(tc.args, filepath.Join("testdata", "cases", tc.input))...)
		assert.Equal(t, tc.code, got.code, tc.input)
		assert.Regexp(t, tc.has, got.stdout+got.stderr, tc.input)
		assert.NotRegexp(t, tc.lacks, got.stdout+got.stderr, tc.input)
	}
}
