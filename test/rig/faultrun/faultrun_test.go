package faultrun_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/test/rig/faultproxy"
	"github.com/podbridge/podbridge/test/rig/faultrun"
)

func toy(t *testing.T, f flaw) faultrun.Options {
	server := &toyServer{jobs: map[string]job{}}
	refuse := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	return faultrun.Options{
		Server: server, Survey: server.survey, Exit: server.exit, Probe: []string{"true"},
		Network: faultproxy.Options{Cursor: cursor, Throttled: refuse(http.StatusBadRequest), ExpiredToken: refuse(http.StatusUnauthorized)},
		Connect: func(link faultrun.Link) (backend.Backend, error) {
			return &toyClient{Link: link, flaw: f, release: t.Context().Done()}, nil
		},
	}
}

func TestSoundClientPasses(t *testing.T) {
	opts := toy(t, "")
	opts.Lifetimes = 500
	faultrun.Run(t, opts)
}

// A pod that is deleted as it starts would run twice if its Delete overtook a repeated Create.
func TestSoundClientPassesWithSlowCreates(t *testing.T) {
	opts := toy(t, "")
	opts.Lifetimes, opts.Probe, opts.Server.(*toyServer).createTime = 500, nil, 30*time.Millisecond
	opts.Network.Only, opts.Network.Rate = []faultproxy.Fault{faultproxy.LostAnswer}, 0.3
	faultrun.Run(t, opts)
}

func TestSoundClientPassesWithChanges(t *testing.T) {
	opts := toy(t, "")
	connect := opts.Connect
	opts.Lifetimes, opts.Probe = 500, nil
	opts.Connect = func(link faultrun.Link) (backend.Backend, error) {
		client, err := connect(link)
		return changeReader{client, &opts.Server.(*toyServer).changes}, err
	}
	faultrun.Run(t, opts)
}

// verdicts collects a run's errors.
type verdicts struct {
	testing.TB
	strings.Builder
}

func (v *verdicts) Errorf(format string, args ...any) { fmt.Fprintf(v, format+"\n", args...) }

func TestEachFlawIsCaught(t *testing.T) {
	// Either the survey or the provider is the first to miss a workload that a rival has deleted.
	const lost = "vanished|failure taken for absence"
	for f, want := range map[flaw]string{
		createsTwice:    "doubled",
		returnsHalfList: "failure taken for absence: List",
		endsEarly:       "reported as finished",
		losesExitCodes:  "wrong end",
		quotesTheServer: "secret in the error of Create",
		secretInURL:     "secret in a URL",
		blamesThePod:    "killed while healthy",
		killsTheNextRun: "killed twice",
		ignoresTheLease: lost,
		ignoresTheStamp: lost,
		bareErrors:      `not a \*podbridge.Error`,
	} {
		t.Run(string(f), func(t *testing.T) {
			// A run ends at its first problem. Some flaws need a fault at the right call, which a short one may not bring.
			opts := toy(t, f)
			opts.Lifetimes, opts.AlwaysLong = 20_000, true
			v := &verdicts{TB: t}
			faultrun.Run(v, opts)
			assert.Regexp(t, want, v.String())
		})
	}
}

func TestWhatRemainsIsCaught(t *testing.T) {
	for f, want := range map[flaw]string{deletesNothing: "left behind", leaksGoroutines: "goroutine leaked"} {
		t.Run(string(f), func(t *testing.T) {
			opts := toy(t, f)
			opts.Lifetimes, opts.Probe, opts.Network.Only = 5, nil, []faultproxy.Fault{faultproxy.Reset}
			if f == deletesNothing {
				opts.DrainTime = time.Second
			}
			v := &verdicts{TB: t}
			faultrun.Run(v, opts)
			assert.Contains(t, v.String(), want)
		})
	}
}
