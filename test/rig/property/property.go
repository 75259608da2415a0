// Package property runs property tests that give the same result every time.
package property

import (
	"os"
	"testing"

	"pgregory.net/rapid"
)

// Check calls check with the values that gen gives for the seeds 1 to n, and stops at the
// first that fails. Unless PODBRIDGE_LONG=1, it checks only the first fifth.
func Check[T any](t *testing.T, n int, gen *rapid.Generator[T], check func(T)) {
	t.Helper()
	n = Runs(n)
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

// Runs returns how many of n values Check tries.
func Runs(n int) int {
	if os.Getenv("PODBRIDGE_LONG") == "1" {
		return n
	}
	return max(1, n/5)
}
