package live

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/plan"
)

// These variables pass a run's options on to its child process.
const (
	backendVariable = "PODBRIDGE_LIVE_BACKEND"
	journalVariable = "PODBRIDGE_LIVE_JOURNAL"
	playVariable    = "PODBRIDGE_LIVE_PLAY"
)

// suite has the test binary run TestSuite, and copies its results into the report.
func (r *run) suite(ctx context.Context) error {
	r.printf("\nThe lifecycle suite\n")
	child := exec.CommandContext(ctx, os.Args[0], "-test.v", "-test.run=^TestSuite$")
	child.Env = append(slices.Clone(r.Env), backendVariable+"="+r.Backend, journalVariable+"="+r.Journal)
	if r.Play != nil {
		player := httptest.NewServer(http.HandlerFunc(r.servePlay))
		defer player.Close()
		child.Env = append(child.Env, playVariable+"="+player.URL)
	}
	output, err := child.StdoutPipe()
	if err != nil {
		return err
	}
	child.Stderr = child.Stdout
	if err := child.Start(); err != nil {
		return err
	}
	for lines := bufio.NewReader(output); err == nil; {
		var line string
		line, err = lines.ReadString('\n')
		r.printf("%s", strings.ReplaceAll(line, "TestSuite/", ""))
	}
	if err := child.Wait(); err != nil {
		return fmt.Errorf("the lifecycle suite did not pass: %w", err)
	}
	return nil
}

// runSuite is the child's part.
func runSuite(t *testing.T) {
	service, err := open(os.Getenv(backendVariable), os.Environ())
	if err != nil {
		t.Fatal(err)
	}
	journal, h := journal(os.Getenv(journalVariable)), service.Harness
	h.New = func(t *testing.T, cluster, node string) backend.Backend {
		client, err := service.Connect(cluster, node)
		if err := errors.Join(err, journal.add(podbridge.Identity{Cluster: cluster, Node: node})); err != nil {
			t.Fatal(err)
		}
		return client
	}
	h.Prepare = func(pod *v1.Pod, opts *plan.Options) {
		if service.Harness.Prepare != nil {
			service.Harness.Prepare(pod, opts)
		}
		id := podbridge.IdentityOf(opts.Node.Cluster, opts.Node.Name, pod)
		id.ClusterUID = opts.Node.ClusterUID
		if err := journal.add(id); err != nil {
			t.Error(err)
		}
	}
	if url := os.Getenv(playVariable); url != "" {
		// A stand-in runs no busybox.
		h.Play, h.Busybox = func(id podbridge.Identity, s conformance.Script) error { return askToPlay(url, play{id, s}) }, false
	}
	conformance.Lifecycle(t, h)
}

// A play is a call of Options.Play that the child passes on to the process that has the stand-in.
type play struct {
	Pod    podbridge.Identity
	Script conformance.Script
}

func askToPlay(url string, p play) error {
	body, err := json.Marshal(p)
	if err != nil {
		return err
	}
	resp, err := http.Post(url, "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	problem, err := io.ReadAll(resp.Body)
	if len(problem) > 0 {
		return errors.New(string(problem))
	}
	return err
}

func (r *run) servePlay(w http.ResponseWriter, req *http.Request) {
	var p play
	err := json.NewDecoder(req.Body).Decode(&p)
	if err == nil {
		err = r.Play(p.Pod, p.Script)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
	}
}
