package live

import (
	"flag"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
)

var backendFlag = flag.String("backend", "", "the real service to run against: eci or zun")

// TestLive is what "make live" runs.
func TestLive(t *testing.T) {
	if *backendFlag == "" {
		t.Skip("It takes an account. See make live.")
	}
	// Further signals are caught too, so that they don't cut the clean-up short.
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(cache, 0o700))
	require.NoError(t, Run(ctx, Options{
		Backend: *backendFlag, Env: os.Environ(), Out: os.Stdout, Pause: 10 * time.Second,
		Journal: filepath.Join(cache, "podbridge-live-"+*backendFlag),
	}))
}

// TestSuite is the child process of a run.
func TestSuite(t *testing.T) {
	if os.Getenv(backendVariable) == "" {
		t.Skip("Run starts it.")
	}
	runSuite(t)
}

// standInOptions are for a run against a stand-in, whose settings are in env.
func standInOptions(t *testing.T, name string, env map[string]string, play func(podbridge.Identity, conformance.Script) error) (Options, *strings.Builder) {
	report := &strings.Builder{}
	opts := Options{Backend: name, Journal: filepath.Join(t.TempDir(), "journal"), Out: report, Play: play}
	for key, value := range env {
		opts.Env = append(opts.Env, key+"="+value)
	}
	return opts, report
}

// passOnStandIn requires a whole run to pass with no claim that differs, and returns its report.
func passOnStandIn(t *testing.T, name string, env map[string]string, play func(podbridge.Identity, conformance.Script) error) string {
	t.Helper()
	opts, report := standInOptions(t, name, env, play)
	err := Run(t.Context(), opts)
	require.NoError(t, err, report.String())
	assert.Contains(t, report.String(), "--- PASS: Create ")
	assert.NotContains(t, report.String(), "DIFFERS")
	assert.Contains(t, report.String(), "Nothing is left.")
	assert.NoFileExists(t, opts.Journal)
	return report.String()
}

func TestAnUnknownBackEndIsNamed(t *testing.T) {
	assert.EqualError(t, Run(t.Context(), Options{Backend: "docker"}), `BACKEND is "docker"; want eci or zun`)
}
