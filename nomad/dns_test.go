package nomad_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/nomad"
)

// Nomad mounts a group's resolver settings in every task, and Docker refuses two mounts at one path.
func TestAContainerMayMountItsOwnResolvConf(t *testing.T) {
	const containers = `
volumes: [{name: v, hostPath: {path: /etc/other.conf, type: File}}]
containers: [{name: own, image: i, volumeMounts: [{name: v, mountPath: /etc/resolv.conf}]}, {name: plain, image: i}]`
	cfg := nomad.Config{AllowVolumes: true}
	for _, hostNetwork := range []string{"false", "true"} {
		o := translate(t, cfg, "hostNetwork: "+hostNetwork+`
dnsPolicy: None
dnsConfig: {nameservers: [192.0.2.53], searches: [a.test], options: [{name: rotate}]}`+containers)
		require.NotNil(t, o.Request, o.findings)
		own, plain := o.group().Tasks[0], o.group().Tasks[1]
		assert.Nil(t, o.group().Networks[0].DNS)
		assert.Equal(t, []string{"/etc/other.conf:/etc/resolv.conf"}, mounts(own))
		assert.Equal(t, []string{"resolv.conf:/etc/resolv.conf"}, mounts(plain))
		assert.Equal(t, `{{ print "search a.test\nnameserver 192.0.2.53\noptions rotate\n" }}`, templateText(plain, "resolv.conf"))
		assert.Empty(t, o.on("dnsConfig.nameservers"))
	}

	o := translate(t, cfg, "dnsPolicy: Default\ndnsConfig: {searches: [a.test]}"+containers)
	assert.Nil(t, o.Request, "the other container would lose its search domain")
	assert.NotEmpty(t, o.on("dnsConfig.searches"))
}

func templateText(task *api.Task, path string) string {
	for _, template := range task.Templates {
		if *template.DestPath == path {
			return *template.EmbeddedTmpl
		}
	}
	return ""
}
