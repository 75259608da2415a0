package live

import (
	"encoding/pem"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/eci/ecitest"
)

// runECICommand runs a container's command on this machine. For a terminal it has only a tty
// command that names one.
func runECICommand(bin string) func(ecitest.Process) {
	return func(p ecitest.Process) {
		cmd := exec.Command(p.Command[0], p.Command[1:]...)
		cmd.Stdout, cmd.Stderr = p.Stdout, p.Stderr
		if p.TTY {
			cmd.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH")}
		}
		if p.Stdin != nil {
			stdin, _ := cmd.StdinPipe()
			go func() {
				_, _ = io.Copy(stdin, p.Stdin)
				stdin.Close()
			}()
		}
		_ = cmd.Run() // The client learns of a failure from the output.
	}
}

// serveECI returns a stand-in, its settings, and what plays its containers.
func serveECI(t *testing.T) (*ecitest.Server, map[string]string, func(podbridge.Identity, conformance.Script) error) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "tty"), []byte("#!/bin/sh\necho /dev/pts/0\n"), 0o755))
	cloud := ecitest.New(ecitest.Options{Stream: runECICommand(dir)})
	server := httptest.NewTLSServer(cloud)
	t.Cleanup(server.Close)
	ca := filepath.Join(dir, "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	env := map[string]string{
		"ECI_ENDPOINT": server.URL, "ECI_CA_FILE": ca, "ECI_REGION": ecitest.Region, "ECI_RATE_SHARE": "1000",
		"ECI_ACCESS_KEY": ecitest.AccessKeyID, "ECI_SECRET_KEY": ecitest.AccessKeySecret, "ECI_VSWITCH": "vsw-private", "ECI_SECURITY_GROUP": "sg-private",
	}
	return cloud, env, func(id podbridge.Identity, s conformance.Script) error {
		name := eci.GroupName(id)
		if err := cloud.Start(name); err != nil {
			return err
		}
		if err := cloud.RecordUsage(name, s.Container, ecitest.Usage{CPUTime: time.Second}); err != nil {
			return err
		}
		if err := cloud.WriteLog(name, s.Container, s.Output); err != nil || !s.Exits {
			return err
		}
		return cloud.ExitSaying(name, s.Container, s.ExitCode, "", s.Output)
	}
}

func TestECIPassesOnItsStandIn(t *testing.T) {
	long(t)
	cloud, env, play := serveECI(t)
	report := passOnStandIn(t, "eci", env, play)
	assert.Equal(t, 25, strings.Count(report, "\nconfirmed "), report)
	assert.Empty(t, cloud.IDs(""))
	assert.LessOrEqual(t, cloud.Created(), 110, "the run says that it makes about 100")
}

func TestARejectedRequestTellsThatECIDiffers(t *testing.T) {
	cloud, env, play := serveECI(t)
	cloud.FailNext("CreateContainerGroup", 400, "InvalidParameter.vsw-private")
	opts, report := standInOptions(t, "eci", env, play)
	service, err := open("eci", opts.Env)
	require.NoError(t, err)
	service.Probes = service.Probes[:1]
	r := run{Options: opts, service: service, journal: journal(opts.Journal)}
	require.NoError(t, r.probes(t.Context()))
	assert.Regexp(t, `DIFFERS .*\n +ECI rejects the request: .*InvalidParameter\.\[redacted\]`, report.String())
}

func TestECINeedsANetworkOfTheUsers(t *testing.T) {
	_, err := open("eci", []string{"ECI_REGION=" + ecitest.Region, "ECI_ACCESS_KEY=id", "ECI_SECRET_KEY=secret"})
	assert.ErrorContains(t, err, "ECI_VSWITCH")
}
