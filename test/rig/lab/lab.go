// Package lab gives tests the guest that scripts/lab runs: its Docker Engine, Nomad,
// registry, kubelet and root shell.
//
// Several test programs may use one guest at a time. Each takes a node name of its
// own, and removes what it created.
package lab

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/test/rig/servers"
)

// These addresses are those of scripts/lab.
const (
	// Registry is the guest's registry, in plain HTTP, on this machine and in the guest.
	// In the guest it also answers for Docker Hub, registry.k8s.io and registry.lab.
	Registry = "127.0.0.1:30500"
	// Busybox is an image that the lab always has.
	Busybox = "busybox:1.37"

	shellAddr = "127.0.0.1:30023"
)

// Patience bounds a wait for the guest, which is slow.
const Patience = 5 * time.Minute

// Lab is a guest that is up.
type Lab struct {
	// DockerHost is as DOCKER_HOST wants it, and NomadAddr as NOMAD_ADDR does.
	DockerHost, NomadAddr string
}

// Require returns the lab, and skips the test if it does not run under scripts/lab.
func Require(t testing.TB) *Lab {
	t.Helper()
	if os.Getenv("PODBRIDGE_LAB") != "1" {
		t.Skip("needs the lab: run `make e2e-containers`, or this test under `scripts/lab run`")
	}
	l := &Lab{DockerHost: os.Getenv("PODBRIDGE_TEST_DOCKER_HOST"), NomadAddr: os.Getenv("PODBRIDGE_TEST_NOMAD_ADDR")}
	l.Sh(t, "true")
	return l
}

// NodeName returns a name that no other user of the guest has.
func NodeName(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:6]) }

// Sh runs shell text as root in the guest, and returns what it printed on both streams.
// An exit code other than 0 fails the test.
func (l *Lab) Sh(t testing.TB, text string) string {
	t.Helper()
	out, err := shell(text)
	require.NoError(t, err, "in the guest: %s", out)
	return out
}

func shell(text string) (string, error) {
	conn, err := net.Dial("tcp", shellAddr)
	if err != nil {
		return "", fmt.Errorf("the lab is not up: %w", err)
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(Patience)); err != nil {
		return "", err
	}
	if _, err := fmt.Fprintf(conn, "(%s\n) </dev/null 2>&1; printf '\\nlab-exit %%d\\n' $?\n", text); err != nil {
		return "", err
	}
	var out strings.Builder
	for lines := bufio.NewReader(conn); ; {
		line, err := lines.ReadString('\n')
		switch {
		case err != nil:
			return out.String(), err
		case line == "lab-exit 0\n":
			return strings.TrimSuffix(out.String(), "\n"), nil
		case strings.HasPrefix(line, "lab-exit "):
			return out.String(), fmt.Errorf("exit code %s", strings.Fields(line)[1])
		}
		out.WriteString(line)
	}
}

// Held returns the names of Docker's containers and volumes, and of Nomad's jobs and Variables, in
// whose description the text appears.
func (l *Lab) Held(text string) ([]string, error) {
	var held []string
	for _, url := range []string{l.dockerURL() + "/containers/json?all=1", l.dockerURL() + "/volumes", l.NomadAddr + "/v1/jobs?meta=true", l.NomadAddr + "/v1/vars"} {
		names, err := servers.Listed(url, text)
		if err != nil {
			return nil, err
		}
		held = append(held, names...)
	}
	return held, nil
}

func (l *Lab) dockerURL() string { return strings.Replace(l.DockerHost, "tcp:", "http:", 1) }

// WriteFile writes a small text file in the guest.
func (l *Lab) WriteFile(t testing.TB, path, text string) {
	t.Helper()
	l.Sh(t, fmt.Sprintf("printf %%s %s >%s", quote(text), quote(path)))
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
