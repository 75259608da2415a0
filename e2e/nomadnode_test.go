package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/test/rig/servers"
)

// nomadNode is a virtual node whose pods are processes of a real Nomad agent.
type nomadNode struct {
	*node
	nomad *servers.Nomad
}

func (c *cluster) startNomadNode(t testing.TB, nomad *servers.Nomad, name string, args ...string) nomadNode {
	t.Helper()
	args = append([]string{"--backend", "nomad", "--nomad-driver", "raw_exec"}, args...)
	return nomadNode{c.startNode(t, name, []string{"NOMAD_ADDR=" + nomad.Addr}, args...), nomad}
}

// file returns a path that the test and the pods' processes can both use.
func (n nomadNode) file(name string) string { return filepath.Join(n.nomad.Dir, name) }

func (n nomadNode) read(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(n.file(name))
	require.NoError(t, err)
	return string(text)
}

// jobs returns the IDs of the jobs that carry a pod's UID.
func (n nomadNode) jobs(t require.TestingT, pod *v1.Pod) (ids []string) {
	var jobs []struct {
		ID   string
		Meta map[string]string
	}
	require.NoError(t, n.nomad.Get("/v1/jobs?meta=true", &jobs))
	for _, job := range jobs {
		for _, value := range job.Meta {
			if value == string(pod.UID) {
				ids = append(ids, job.ID)
			}
		}
	}
	return ids
}

// variables returns the paths of the Variables that are named after a job.
func (n nomadNode) variables(t require.TestingT, job string) (paths []string) {
	var vars []struct{ Path string }
	require.NoError(t, n.nomad.Get("/v1/vars", &vars))
	for _, v := range vars {
		if strings.Contains(v.Path, job) {
			paths = append(paths, v.Path)
		}
	}
	return paths
}

// job returns the ID of a pod's one job.
func (n nomadNode) job(t testing.TB, pod *v1.Pod) string {
	t.Helper()
	ids := n.jobs(t, pod)
	require.Len(t, ids, 1)
	return ids[0]
}

func (n nomadNode) awaitRemoved(t testing.TB, pod *v1.Pod, job string) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) {
		assert.Empty(t, n.jobs(t, pod))
		assert.Empty(t, n.variables(t, job))
	})
}

// allocations returns the status of each allocation of a job.
func (n nomadNode) allocations(t require.TestingT, job string) (states []string) {
	var allocs []struct{ JobID, ClientStatus string }
	require.NoError(t, n.nomad.Get("/v1/allocations", &allocs))
	for _, a := range allocs {
		if a.JobID == job {
			states = append(states, a.ClientStatus)
		}
	}
	return states
}
