package journal

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

func TestChangesSinceAMark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var j, restarted Journal
		read := func(j *Journal, mark string) backend.Changes {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			changes, err := j.Changes(ctx, mark)
			require.NoError(t, err)
			return changes
		}
		a, b := podbridge.Identity{Name: "a"}, podbridge.Identity{Name: "b"}
		start := read(&j, "").Mark
		assert.Equal(t, backend.Changes{Mark: start}, read(&j, start), "nothing has changed")

		time.AfterFunc(time.Second, func() { j.Add(a) })
		assert.Equal(t, []podbridge.Identity{a}, read(&j, start).Pods, "a reader waits")
		j.Add(b)
		j.Add(a)
		assert.Equal(t, []podbridge.Identity{a, b}, read(&j, start).Pods, "each pod is named once")

		assert.True(t, read(&restarted, start).Missed)
		for range kept {
			j.Add(b)
		}
		assert.True(t, read(&j, start).Missed)
	})
}
