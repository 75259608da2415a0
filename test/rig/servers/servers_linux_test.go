package servers

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFindTool(t *testing.T) {
	tools, path := t.TempDir(), t.TempDir()
	require.NoError(t, os.Mkdir(tools+"/bin", 0o700))
	for _, file := range []string{tools + "/bin/nomad", path + "/nomad", path + "/etcd"} {
		require.NoError(t, os.WriteFile(file, nil, 0o700))
	}
	t.Setenv("PATH", path)

	for name, want := range map[string]string{"nomad": tools + "/bin/nomad", "etcd": path + "/etcd"} {
		got, err := findTool(tools, name)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := findTool(tools, "kubectl")
	assert.ErrorContains(t, err, "scripts/install-tools")
}

func TestAwaitReportsAnEarlyEnd(t *testing.T) {
	never := func() error { return errors.New("not ready") }
	err := Start(t, Dir(t), nil, "/bin/sh", "-c", "exit 7").Await(never)
	assert.ErrorContains(t, err, "exit status 7")
	err = Start(t, Dir(t), nil, "/bin/sh", "-c", "echo bind: address already in use").Await(never)
	assert.ErrorIs(t, err, errPortTaken)
}

func TestE2ENomadRunsTasksUnprivilegedAndLeavesNoneBehind(t *testing.T) {
	Require(t)
	var dir string
	var pid, uid int
	ok := t.Run("agent", func(t *testing.T) {
		n := StartNomad(t, NomadOptions{Config: `client { meta { rack = "r1" } }`})
		dir = n.Dir
		out := filepath.Join(dir, "task")
		job := `{"Job": {"ID": "j", "Datacenters": ["dc1"],
			"Constraints": [{"LTarget": "${meta.rack}", "Operand": "=", "RTarget": "r1"}],
			"TaskGroups": [{"Name": "g", "Tasks": [{"Name": "t", "Driver": "raw_exec", "Config": {"command": "/bin/sh", "args": ["-c", ` +
			strconv.Quote("echo $$ $(id -u) >"+out+"; exec sleep 600") + `]}}]}]}}`
		resp, err := http.Post(n.Addr+"/v1/jobs", "application/json", strings.NewReader(job))
		require.NoError(t, err)
		defer resp.Body.Close()
		require.Equal(t, http.StatusOK, resp.StatusCode)
		require.NoError(t, n.Await(func() error {
			text, _ := os.ReadFile(out)
			_, err := fmt.Sscanln(string(text), &pid, &uid)
			return err
		}))
		assert.NotZero(t, uid)
		assert.True(t, alive(pid))
	})
	require.True(t, ok)
	assert.False(t, alive(pid))
	assert.NoDirExists(t, dir)
}

func TestE2EKubernetesAdmitsPods(t *testing.T) {
	k := StartKubernetes(t)
	k.Namespace(t, "other")
	for _, namespace := range []string{"default", "other"} {
		out, err := k.Kubectl("", "run", "p", "--image=app", "-n", namespace, "-o", "jsonpath={.spec.volumes[0].name}")
		require.NoError(t, err)
		assert.Contains(t, out, "kube-api-access")
	}
	_, err := k.Kubectl("", "get", "pod", "absent")
	assert.ErrorContains(t, err, "NotFound")
}
