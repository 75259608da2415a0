package nomadclient_test

import (
	"fmt"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/test/rig/servers"
)

func TestE2EOtherJobsCount(t *testing.T) {
	a := agent{servers.StartNomad(t, servers.NomadOptions{})}
	sdk, err := api.NewClient(&api.Config{Address: a.Addr})
	require.NoError(t, err)
	t.Cleanup(sdk.Close)
	h := a.host(t)
	used := func() string {
		machines, err := h.MachineCapacities(t.Context())
		require.NoError(t, err)
		require.Len(t, machines, 1)
		return fmt.Sprint(machines[0].Used.Cpu(), machines[0].Used.Memory())
	}
	h.start(t, parsePod(t, "pod", "containers: ["+sh("app", "exec sleep 600")+"]"), secret(nil)).awaitPhase(t, v1.PodRunning)
	assert.Equal(t, "0 0", used(), "the node's own pods are the scheduler's to count")

	task := func(name string, mhz, memoryMB int) *api.Task {
		return api.NewTask(name, "raw_exec").SetConfig("command", "/bin/sleep").SetConfig("args", []string{"600"}).
			Require(&api.Resources{CPU: ptr.To(mhz), MemoryMB: ptr.To(memoryMB)})
	}
	job := api.NewServiceJob("other", "other", "global", 50).AddTaskGroup(api.NewTaskGroup("group", 1).
		AddTask(task("main", 2000, 100)).
		AddTask(task("first", 1000, 300).SetLifecycle(&api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart})).
		AddTask(task("side", 500, 50).SetLifecycle(&api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart, Sidecar: true})))
	job.Namespace = ptr.To("elsewhere")
	_, err = sdk.Namespaces().Register(&api.Namespace{Name: *job.Namespace}, nil)
	require.NoError(t, err)
	_, _, err = sdk.Jobs().Register(job, nil)
	require.NoError(t, err)
	eventually(t, "the other job", func() bool { return used() != "0 0" })
	assert.Equal(t, "1250m 350Mi", used())

	_, _, err = sdk.Jobs().Deregister("other", false, &api.WriteOptions{Namespace: *job.Namespace})
	require.NoError(t, err)
	eventually(t, "its end", func() bool { return used() == "0 0" })
}
