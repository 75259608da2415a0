package hyper_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/hyper/internal/podstate"
	"github.com/podbridge/podbridge/status"
)

// Anyone with access to the engine can rename, remove or add containers.
func FuzzState(f *testing.F) {
	f.Add([]byte(`[{}, {"State": {}}, {"State": {}, "Config": {"Labels": {"podbridge.members": ",:,"}}}]`))
	for members, containers := range map[string]string{
		twoInits:    up + " a=exited@2,exit=0 b=created,error x=created",
		twoSidecars: up + ",suffix=_r7_end s=running@2,streak t=dead@3 x=restarting@4,exit=1",
	} {
		seed, err := json.Marshal(engineState(members, strings.Fields(containers)...).Containers)
		require.NoError(f, err)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, inspected []byte) {
		var s podstate.State
		if json.Unmarshal(inspected, &s.Containers) != nil {
			return
		}
		over := podstate.Observe(s).Outcome != status.Active
		for _, step := range slices.Concat(podstate.Next(s).Steps, podstate.Shutdown(s)) {
			assert.True(t, slices.ContainsFunc(s.Containers, func(c container.InspectResponse) bool { return c.ContainerJSONBase != nil && c.ID == step.ID }))
			assert.False(t, over && (step.Action == podstate.Start || step.Action == podstate.Restart), "nothing starts in a pod that is over")
		}
	})
}
