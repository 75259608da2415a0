package units

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStepsRoundUp(t *testing.T) {
	for amount, want := range map[int64]int64{0: 0, 1: 1, MiB: 1, MiB + 1: 2, math.MaxInt64: 1 << 43} {
		steps, exact := Steps(amount, MiB)
		assert.Equal(t, want, steps)
		assert.Equal(t, amount == 0 || amount == MiB, exact)
	}
}

func TestAddDoesNotOverflow(t *testing.T) {
	assert.EqualValues(t, 3, Add(1, 2))
	assert.EqualValues(t, math.MaxInt64, Add(math.MaxInt64-1, 2))
}

func TestAmountsPrintAsInAManifest(t *testing.T) {
	assert.Equal(t, []string{"128Mi", "1M", "250m", "2"}, []string{Bytes(128 * MiB), Bytes(1e6), CPU(250), CPU(2000)})
}
