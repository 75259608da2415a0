package restart_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/restart"
)

func TestBackoff(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	var b restart.Backoff
	for _, seconds := range []time.Duration{0, 10, 20, 40, 80, 160, 300, 300} {
		assert.Equal(t, seconds*time.Second, b.Next(start, start.Add(10*time.Minute)))
	}
	assert.Equal(t, 5*time.Minute, b.Next(time.Time{}, start), "a run that never started was no long one")
	assert.Equal(t, 5*time.Minute, b.Next(time.Unix(0, 0), start))
	assert.Zero(t, b.Next(start, start.Add(10*time.Minute+time.Second)), "a long run resets the back-off")
	assert.Equal(t, 10*time.Second, b.Next(start, start))

	scaled := restart.Backoff{Initial: time.Millisecond}
	for _, millis := range []time.Duration{0, 1, 2, 4, 8, 16, 30, 30} {
		assert.Equal(t, millis*time.Millisecond, scaled.Next(start, start))
	}
}

func TestMessage(t *testing.T) {
	id := podbridge.Identity{Namespace: "shop", Name: "web", UID: "1234"}
	assert.Equal(t, "back-off 1m20s restarting failed container=app pod=web_shop(1234)", restart.Message(80*time.Second, id, "app"))
}
