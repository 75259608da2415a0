package podnet

import (
	"maps"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachRangeHasOneAccount(t *testing.T) {
	ranges := slices.Collect(Ranges(netip.MustParsePrefix("10.208.0.0/14")))
	require.Len(t, ranges, 1024)
	assert.Equal(t, "range-10-211-255-0", Account(ranges[1023]))
	for _, r := range ranges {
		found, ok := RangeOf(Account(r))
		require.True(t, ok)
		require.Equal(t, r, found)
	}
	for _, other := range []string{"agent", "default", "10-208-0-0", "range-10-208-0-1", "range-10.208.0.0", "range-010-208-0-0", "range-"} {
		_, ok := RangeOf(other)
		assert.False(t, ok, other)
	}
}

func TestAWrongSettingIsNamed(t *testing.T) {
	right := map[string]string{EnvPool: "10.208.0.0/14", EnvPort: "51830", EnvMTU: "1420", EnvCNIConfigDir: "/opt/cni/config"}
	_, err := ParseSettings(func(name string) string { return right[name] })
	require.NoError(t, err)
	for name, values := range map[string][]string{
		EnvPool: {"", "10.208.0.1/14", "10.0.0.0/25", "0.0.0.0/0", "fd00::/16"}, EnvPort: {"", "0", "65536"}, EnvMTU: {"100", "large"},
		EnvAPIServer: {"api.example.com"}, EnvCNIConfigDir: {"", "config"},
	} {
		for _, value := range values {
			env := maps.Clone(right)
			env[name] = value
			_, err := ParseSettings(func(name string) string { return env[name] })
			assert.ErrorContains(t, err, "the setting "+name, value)
		}
	}
}
