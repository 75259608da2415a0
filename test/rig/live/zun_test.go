package live

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/zuntest"
)

// serveZun returns the settings for a stand-in, and what plays its containers.
func serveZun(t *testing.T, cloud *zuntest.Server, handler http.Handler) (map[string]string, func(podbridge.Identity, conformance.Script) error) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return zuntest.Env(server.URL), func(id podbridge.Identity, s conformance.Script) error {
		name := zun.CapsuleName(id)
		if len(cloud.Capsules()) > 0 {
			return cloud.Exit(name, 0, s.ExitCode)
		}
		if err := cloud.WriteLog(name, s.Output); err != nil || !s.Exits {
			return err
		}
		return cloud.ExitPlain(name, s.ExitCode)
	}
}

// long leaves a test to the longer runs.
func long(t *testing.T) {
	if os.Getenv("PODBRIDGE_LONG") != "1" {
		t.Skip("It waits as long between calls as on a real cloud. Set PODBRIDGE_LONG=1.")
	}
	t.Parallel()
}

func TestZunPassesOnItsStandIn(t *testing.T) {
	long(t)
	cloud := zuntest.New(zuntest.Options{Docker: true, ExecTimeout: 5 * time.Second, Images: map[string]zuntest.Image{
		"busybox": {Cmd: []string{"sh"}},
	}})
	env, play := serveZun(t, cloud, cloud)
	env["ZUN_DRIVER"] = "docker"
	report := passOnStandIn(t, "zun", env, play)
	t.Log(report)
	assert.Equal(t, 9, strings.Count(report, "\nconfirmed "), report)
	assert.Empty(t, cloud.PlainContainers())
	assert.Empty(t, cloud.Capsules())
}

func TestAProbeTellsWhereTheServiceDiffers(t *testing.T) {
	cloud := zuntest.New(zuntest.Options{Docker: true, LiveStatus: true})
	env, play := serveZun(t, cloud, cloud)
	opts, report := standInOptions(t, "zun", env, play)
	service, err := open("zun", opts.Env)
	require.NoError(t, err)
	service.Probes = service.Probes[6:8]
	r := run{Options: opts, service: service, journal: journal(opts.Journal)}
	require.NoError(t, r.probes(t.Context()))
	assert.Contains(t, report.String(), "DIFFERS    A capsule stays Running after its container has ended.\n           its exit shows\nuntried ")
}

func TestAnInterruptedRunRemovesWhatItMade(t *testing.T) {
	t.Parallel()
	cloud := zuntest.New(zuntest.Options{})
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	env, _ := serveZun(t, cloud, cloud)
	// The suite waits for Play, so its container is still there when it is killed.
	opts, report := standInOptions(t, "zun", env, func(podbridge.Identity, conformance.Script) error {
		assert.Len(t, cloud.PlainContainers(), 1)
		interrupt()
		return context.Canceled
	})
	require.ErrorContains(t, Run(ctx, opts), "context canceled")
	assert.Contains(t, report.String(), "Nothing is left.")
	assert.Empty(t, cloud.PlainContainers())
}

func TestTheNextRunRemovesWhatAKilledOneLeft(t *testing.T) {
	cloud := zuntest.New(zuntest.Options{})
	env, play := serveZun(t, cloud, cloud)
	opts, _ := standInOptions(t, "zun", env, play)
	service, err := open("zun", opts.Env)
	require.NoError(t, err)
	start := func(node, file string) {
		client, err := service.Connect(probeCluster, node)
		require.NoError(t, err)
		trial := Trial{Client: client, Cluster: probeCluster, Node: node, run: &run{service: service, journal: journal(file)}}
		_, err = trial.Start(t.Context(), "containers: [{name: app}]")
		require.NoError(t, err)
	}
	start("killed", opts.Journal)
	start("somebody-elses", os.DevNull)

	next := run{Options: opts, service: service, journal: journal(opts.Journal)}
	require.NoError(t, next.cleanUp(t.Context()))
	require.Len(t, cloud.PlainContainers(), 1)
	assert.Equal(t, "somebody-elses", cloud.PlainContainers()[0].Labels["podbridge.node"])
}

func TestNothingIsSentDuringThePause(t *testing.T) {
	cloud := zuntest.New(zuntest.Options{})
	env, play := serveZun(t, cloud, cloud)
	opts, report := standInOptions(t, "zun", env, play)
	opts.Pause = time.Hour
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, Run(ctx, opts), context.DeadlineExceeded)
	assert.Contains(t, report.String(), "plain containers and 3 capsules")
	assert.Zero(t, cloud.Calls())
}

func TestTheReportNamesNoAccount(t *testing.T) {
	t.Parallel()
	cloud := zuntest.New(zuntest.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	creates := make(chan struct{}, 1)
	env, play := serveZun(t, cloud, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/containers") {
			cloud.ServeHTTP(w, r)
			return
		}
		select {
		case creates <- struct{}{}:
		default:
			cancel() // The first case has failed, and printed why.
		}
		http.Error(w, `{"errors": [{"detail": "no room for `+zuntest.Username+` with `+zuntest.Password+` at `+r.Host+`"}]}`, http.StatusBadRequest)
	}))
	opts, report := standInOptions(t, "zun", env, play)
	require.Error(t, Run(ctx, opts))
	assert.Contains(t, report.String(), "no room for [redacted] with [redacted] at [redacted]:")
}
