package nomadclient_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/test/rig/manual"
	"github.com/podbridge/podbridge/test/rig/servers"
)

// reboot kills the agent with its tasks, and starts it again on the same data, with more
// configuration. It returns the SDK's client once the agent has a leader.
func (a agent) reboot(t *testing.T, config string) *api.Client {
	t.Helper()
	a.Kill()
	more := filepath.Join(a.Dir, "more.hcl")
	require.NoError(t, os.WriteFile(more, []byte(config), 0o644))
	a.Process = servers.Start(t, a.Dir, nil, servers.Tool(t, "nomad"), "agent", "-config", filepath.Join(a.Dir, "base.hcl"), "-config", more)
	sdk, err := api.NewClient(&api.Config{Address: a.Addr})
	require.NoError(t, err)
	t.Cleanup(sdk.Close)
	require.NoError(t, a.Await(func() error {
		leader, err := sdk.Status().Leader()
		if leader == "" {
			return errors.Join(err, errors.New("it has no leader"))
		}
		return nil
	}))
	return sdk
}

// After a reboot an agent starts what was running, and forgets a back-off.
func TestE2EReboot(t *testing.T) {
	a := agent{servers.StartNomad(t, servers.NomadOptions{})}
	note := func(name string) string { return "echo " + name + " >>" + a.file(t, "runs") + "; " }
	p := a.host(t).plan(t, parsePod(t, "pod", "restartPolicy: Never\ninitContainers: ["+sh("i", note("i"))+", "+sh("j", note("j"))+"]\ncontainers: ["+
		sh("fails", note("fails")+"exit 3")+", "+sh("stays", note("stays")+"exec sleep 600")+"]"), secret(nil))
	_, err := p.host.Create(t.Context(), p.plan)
	require.NoError(t, err)
	p.await(t, "half done", func() bool {
		w, err := p.host.Get(t.Context(), p.id)
		require.NoError(t, err)
		return !w.NeedsAdvance && p.container("fails").State.Terminated != nil && p.container("stays").State.Running != nil
	})

	a.reboot(t, "log_level = \"INFO\"")
	p.awaitPhase(t, v1.PodFailed)
	assert.ElementsMatch(t, []string{"i", "j", "fails", "stays"}, strings.Fields(a.read(t, "runs")))
	assert.Equal(t, "ContainerStatusUnknown", p.exit(t, "stays").Reason)
	assert.Zero(t, p.container("stays").RestartCount)
}

// The policy of the manual is enough for the client, and the tasks need none.
func TestE2EWithACLs(t *testing.T) {
	a := agent{servers.StartNomad(t, servers.NomadOptions{})}
	sdk := a.reboot(t, "acl { enabled = true }")
	var root *api.ACLToken
	eventually(t, "the first token", func() bool {
		root, _, _ = sdk.ACLTokens().Bootstrap(nil)
		return root != nil
	})
	sdk.SetSecretID(root.SecretID)
	policies := manual.Blocks(t, "hcl")
	require.Len(t, policies, 1, "this test checks only the token's policy")
	rules := policies[0].Text
	// Nomad guards exec in tasks that are not confined with one more capability.
	_, err := sdk.ACLPolicies().Upsert(&api.ACLPolicy{Name: "kubelet", Rules: strings.Replace(rules, `"alloc-exec"`, `"alloc-exec", "alloc-node-exec"`, 1)}, nil)
	require.NoError(t, err)
	token, _, err := sdk.ACLTokens().Create(&api.ACLToken{Type: "client", Policies: []string{"kubelet"}}, nil)
	require.NoError(t, err)

	_, err = a.host(t).List(t.Context())
	require.ErrorIs(t, err, podbridge.ErrDenied, "without a token there is no empty list")

	cfg := a.config()
	cfg.Token = token.SecretID
	p := newHost(t, cfg).start(t, parsePod(t, "pod", "terminationGracePeriodSeconds: 3600\ninitContainers: ["+sh("i", "sleep 1")+", "+sh("j", "true")+`]
containers:
- name: app
  image: app
  command: [/bin/sh, -c, 'trap "" TERM; echo $P $IP; while :; do sleep 0.2; done']
  envFrom: [{secretRef: {name: s}}]
  env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]`), secret(map[string]string{"P": "word"}))
	p.await(t, "ready", func() bool { return p.container("app").Ready && p.Status.PodIP != "" })
	p.awaitLog(t, "app", "word 127.0.0.1\n")
	code, err := p.host.Exec(t.Context(), p.id, "app", []string{"/bin/false"}, backend.Streams{})
	require.NoError(t, err)
	assert.Equal(t, 1, code)
	capacity, err := p.host.Capacity(t.Context())
	require.NoError(t, err)
	assert.False(t, capacity.Memory().IsZero())
	_, err = p.host.Changes(t.Context(), "")
	require.NoError(t, err)
	_, err = p.host.MachineCapacities(t.Context())
	require.NoError(t, err)
	_, err = p.host.DiskSpace(t.Context())
	require.NoError(t, err)

	require.NoError(t, p.host.Delete(t.Context(), p.id, backend.DeleteOptions{GracePeriod: ptr.To(time.Second)}))
	all, err := p.host.List(t.Context())
	require.NoError(t, err)
	assert.Empty(t, all)
}
