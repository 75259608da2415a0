// Package servers starts a real Nomad agent, or a real etcd and
// kube-apiserver, for the length of a test.
//
// The servers listen on free loopback ports and run without privileges: as
// nobody when the test runs as root. Their programs come from
// $PODBRIDGE_TOOLS/bin, else from PATH; scripts/install-tools installs them.
//
// Unless PODBRIDGE_E2E=1, a test that asks for a server is skipped. With it,
// a missing program fails the test. A server takes seconds to start, so share
// one between subtests.
package servers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Require skips the test unless tests against real servers were asked for.
// The Start functions call it.
func Require(t testing.TB) {
	t.Helper()
	if os.Getenv("PODBRIDGE_E2E") != "1" {
		t.Skip("needs real servers: run `make e2e`, or set PODBRIDGE_E2E=1")
	}
	if runtime.GOOS != "linux" {
		t.Fatal("the tests against real servers run on Linux only")
	}
}

// Tool returns the absolute path of a program such as nomad or kubectl, and
// fails the test if it is not installed.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := findTool(os.Getenv("PODBRIDGE_TOOLS"), name)
	require.NoError(t, err)
	return path
}

func findTool(tools, name string) (string, error) {
	if tools != "" {
		if path, err := exec.LookPath(filepath.Join(tools, "bin", name)); err == nil {
			return filepath.Abs(path)
		}
	}
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s is neither in $PODBRIDGE_TOOLS/bin nor on PATH: run `scripts/install-tools DIR` and set PODBRIDGE_TOOLS=DIR", name)
	}
	return filepath.Abs(path)
}

// Dir returns a temporary directory that the servers, and Nomad's tasks, can
// read and write. They can't enter t.TempDir when they run as another user.
func Dir(t testing.TB) string {
	t.Helper()
	// The name is short because Nomad makes Unix sockets below it.
	dir, err := os.MkdirTemp("", "pb")
	require.NoError(t, err)
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Errorf("cleaning up: %v", err)
		}
	})
	require.NoError(t, giveAway(dir))
	return dir
}

// writeFile writes a file that only the servers' user can read.
func writeFile(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	require.NoError(t, giveAway(path))
	return path
}

// FreePorts returns n different loopback ports that nothing listens on.
func FreePorts(t testing.TB, n int) []int {
	t.Helper()
	// The range lies below Nomad's dynamic ports and the kernel's ephemeral
	// ones, so that no outgoing connection takes a port before its server does.
	const first, count = 11000, 9000
	candidates := make([]int, count)
	for i := range candidates {
		candidates[i] = first + i
	}
	return freeAmong(t, candidates, n)
}

// freeAmong returns n of the candidates, at random, that nothing listens on.
func freeAmong(t testing.TB, candidates []int, n int) []int {
	t.Helper()
	var ports []int
	for _, i := range rand.Perm(len(candidates)) {
		port := candidates[i]
		l, err := net.Listen("tcp", loopback(port))
		if err != nil {
			continue
		}
		defer l.Close()
		ports = append(ports, port)
		if len(ports) == n {
			return ports
		}
	}
	t.Fatalf("found %d of %d free loopback ports", len(ports), n)
	return nil
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// Listed reads one of Nomad's or Docker's lists, and names the entries in which the text appears.
func Listed(url, text string) ([]string, error) {
	body, err := get(http.DefaultClient, url, "")
	if err != nil {
		return nil, err
	}
	var list struct{ Volumes []json.RawMessage }
	if strings.HasSuffix(url, "/volumes") {
		err = json.Unmarshal(body, &list)
	} else {
		err = json.Unmarshal(body, &list.Volumes)
	}
	var names []string
	for _, entry := range list.Volumes {
		var named struct{ ID, Name, Path string }
		err = errors.Join(err, json.Unmarshal(entry, &named))
		if strings.Contains(string(entry), text) {
			names = append(names, cmp.Or(named.Name, named.Path, named.ID))
		}
	}
	return names, err
}

// get returns the body of a successful GET. It keeps no connection open, which
// would count against Nomad's limit and show up in goroutine leak checks.
func get(client *http.Client, url, token string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	req.Close = true
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", resp.Status, body)
	}
	return body, err
}
