package eciclient_test

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/eci/ecitest"
)

func TestLogs(t *testing.T) {
	now := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	server := ecitest.New(ecitest.Options{AutoRun: true, Now: func() time.Time { return now }})
	client := connect(t, server)
	id := start(t, client, "web", restartsAlways).Identity
	require.NoError(t, server.WriteLog("uid-web", "app", strings.Repeat("old\n", 2500)))
	require.NoError(t, server.Exit("uid-web", "app", 1))
	require.NoError(t, server.Start("uid-web"))
	require.NoError(t, server.WriteLog("uid-web", "app", "one\ntwo\n"))

	for _, tc := range []struct {
		opts backend.LogOptions
		want string
	}{
		{backend.LogOptions{}, "one\ntwo\n"},
		{backend.LogOptions{NoHistory: true}, ""},
		{backend.LogOptions{Follow: true, LimitBytes: 5}, "one\nt"},
		{backend.LogOptions{Tail: 5000}, "one\ntwo\n"},
		{backend.LogOptions{Tail: 1, Timestamps: true}, "2030-01-02T03:04:05Z two\n"},
		{backend.LogOptions{LimitBytes: 5}, "one\nt"},
		{backend.LogOptions{Since: now.Add(time.Second).In(time.FixedZone("", -3600))}, ""},
		{backend.LogOptions{Previous: true}, strings.Repeat("old\n", 2000)},
	} {
		log, err := client.Logs(t.Context(), id, "app", tc.opts)
		require.NoError(t, err)
		got, err := io.ReadAll(log)
		require.NoError(t, log.Close())
		require.NoError(t, err)
		assert.Equal(t, tc.want, string(got), "%+v", tc.opts)
	}
	_, err := client.Logs(t.Context(), id, "app", backend.LogOptions{Previous: true, Tail: 2001})
	assert.ErrorIs(t, err, podbridge.ErrUnsupported)
	_, err = client.Logs(t.Context(), id, "other", backend.LogOptions{})
	assert.ErrorIs(t, err, podbridge.ErrNotFound)
}

func TestFollowingALog(t *testing.T) {
	const exit, restart, forget, pause = "<exit>", "<restart>", "<forget>", "<pause>"
	for name, tc := range map[string]struct {
		opts backend.LogOptions
		// Steps are what the container prints, or what else happens, after "a", "same" and "same".
		steps []string
		want  string
		err   podbridge.Kind
	}{
		"each line once":         {steps: []string{"same\n", pause, pause, "b\n", pause, "end", exit}, want: "a\nsame\nsame\nsame\nb\nend"},
		"a tail":                 {opts: backend.LogOptions{Tail: 1}, steps: []string{"b\n", exit}, want: "same\nb\n"},
		"no history":             {opts: backend.LogOptions{NoHistory: true}, steps: []string{"b\n", exit}, want: "b\n"},
		"timestamps":             {opts: backend.LogOptions{NoHistory: true, Timestamps: true}, steps: []string{"b\n", exit}, want: "2000-01-01T00:00:00.6Z b\n"},
		"it ends with the run":   {steps: []string{"last\n", exit, restart, "next run\n"}, want: "a\nsame\nsame\nlast\n"},
		"it ends with the group": {steps: []string{forget}, want: "a\nsame\nsame\n"},
		"a gap is an error":      {steps: []string{strings.Repeat("x\n", 2000)}, want: "a\nsame\nsame\n", err: podbridge.ErrUnsupported},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := ecitest.New(ecitest.Options{AutoRun: true})
				client := connectInProcess(t, server)
				id := start(t, client, "web", restartsAlways).Identity
				require.NoError(t, server.WriteLog("uid-web", "app", "a\nsame\nsame\n"))
				tc.opts.Follow = true
				log, err := client.Logs(t.Context(), id, "app", tc.opts)
				require.NoError(t, err)
				defer log.Close()
				go func() {
					for _, step := range tc.steps {
						switch step {
						case exit:
							assert.NoError(t, server.Exit("uid-web", "app", 1))
						case restart:
							assert.NoError(t, server.Start("uid-web"))
						case forget:
							assert.NoError(t, server.Forget("uid-web"))
						case pause:
							time.Sleep(3 * time.Second)
						default:
							assert.NoError(t, server.WriteLog("uid-web", "app", step))
						}
					}
				}()
				got, err := io.ReadAll(log)
				assert.Equal(t, tc.err, podbridge.KindOf(err))
				assert.Equal(t, tc.want, string(got))
			})
		})
	}
}
