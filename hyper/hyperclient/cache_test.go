package hyperclient

import (
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-units"
	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

func TestUptimeIsBounded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		up := time.Duration(rapid.Int64Range(0, 1000).Draw(t, "n")) << rapid.IntRange(20, 47).Draw(t, "scale")
		got := parseStatus("Up " + units.HumanDuration(up) + " (health: starting)")
		assert.Equal(t, progress{container.StateRunning, container.Starting, got.least, got.most}, got)
		assert.True(t, got.least <= up && up <= got.most, "%v is outside %+v", up, got)
	})
}

func TestChangeBetweenTwoLists(t *testing.T) {
	seen := func(status string, second int) (run, span) {
		at := time.Unix(int64(second), 0)
		return newRun(&container.Summary{ID: "c", Status: status}, span{at, at}), span{at, at}
	}
	for _, tc := range []struct {
		before, after string
		seconds       int
		same          bool
	}{
		{"Up 10 seconds", "Up 15 seconds", 5, true},
		{"Up 59 seconds", "Up About a minute", 55, true},
		{"Up 2 hours", "Up 3 days", 3 * 24 * 3600, true},
		{"Up Less than a second", "Up 1 second", 1, true},
		{"Exited (0) 1 second ago", "Exited (0) 2 hours ago", 7200, true},
		{"Up 10 seconds", "Up 12 seconds", 15, false},
		{"Up 3 days", "Up 2 minutes", 300, false},
		{"Up 1 second", "Up 6 seconds", 5, false},
		{"Up 10 seconds (healthy)", "Up 15 seconds (unhealthy)", 5, false},
		{"Up 10 seconds", "Up 15 seconds (Paused)", 5, false},
		{"Up 10 seconds", "Restarting (1) 1 second ago", 5, false},
		{"Exited (0) 1 second ago", "Exited (1) 1 second ago", 5, false},
		{"Created", "Up", 5, false},
	} {
		before, _ := seen(tc.before, 0)
		assert.Equal(t, tc.same, before.continues(seen(tc.after, tc.seconds)), "%+v", tc)
	}
}
