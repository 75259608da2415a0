package podbridge_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
)

func TestDutiesKeepTheirStoredNames(t *testing.T) {
	const stored = "liveness,readiness,startup,hooks,restarts,files,deadline,images,resize,ephemeral,messages,order,env,eviction"
	assert.Equal(t, stored, podbridge.AllDuties().String())

	read, err := podbridge.ParseDuties("ephemeral, liveness")
	require.NoError(t, err)
	assert.Equal(t, podbridge.DutyLiveness|podbridge.DutyEphemeral, read)

	read, err = podbridge.ParseDuties("")
	require.NoError(t, err)
	assert.Zero(t, read)
}

func TestAnUnknownDutyIsNamedAndTheOthersAreKept(t *testing.T) {
	read, err := podbridge.ParseDuties("hooks,laundry,files")
	require.ErrorIs(t, err, podbridge.ErrInvalid)
	assert.ErrorContains(t, err, `"laundry"`)
	assert.Equal(t, podbridge.DutyHooks|podbridge.DutyFiles, read)
}
