// Package property runs property tests that give the same result every time.
package property

import (
	"testing"

	"pgregory.net/rapid"
)

// Check calls check with the values that gen gives for the seeds 1 to n, and stops at the
// first that fails.
func Check[T any](t *testing.T, n int, gen *rapid.Generator[T], check func(T)) {
	t.Helper()
	seed := 1
	defer func() {
		if seed <= n {
			t.Logf("failed with seed %d", seed)
		}
	}()
	for ; seed <= n; seed++ {
		if check(gen.Example(seed)); t.Failed() {
			return
		}
	}
}
