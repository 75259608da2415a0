package docker_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/status"
)

// Anyone with access to the engine can rename, remove or add containers.
func FuzzState(f *testing.F) {
	f.Add([]byte(`[{}, {"State": {}}, {"State": {}, "Config": {"Labels": {"podbridge.members": ",:,"}}}]`))
	for members, containers := range map[string]string{
		twoInits:    up + " a=exited@2,exit=0 b=created,error x=created",
		twoSidecars: up + ",suffix=_r7_end s=running@2,streak t=dead@3 x=restarting@4,exit=1",
	} {
		seed, err := json.Marshal(engineState(members, strings.Fields(containers)...))
		require.NoError(f, err)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, inspected []byte) {
		var s docker.State
		if json.Unmarshal(inspected, &s.Containers) != nil {
			return
		}
		seen, names := docker.Observe(s), map[string]bool{}
		for _, c := range seen.Containers {
			assert.False(t, seen.Outcome != status.Active && c.State != status.Exited, "nothing runs in a pod that is over")
			names[c.Name] = true
		}
		assert.NotContains(t, names, "", "the sandbox is not one of the pod's containers")
	})
}
