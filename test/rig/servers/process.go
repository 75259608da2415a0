package servers

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// startTimeout is generous because the machine may be busy with other tests.
const startTimeout = 4 * time.Minute

// Process is a program that runs until it is killed or its test ends.
type Process struct {
	name, logPath string
	cmd           *exec.Cmd
	exited        chan struct{}
}

// Start runs a program without privileges in dir, which comes from Dir. Its
// environment is env and the test's PATH, so that none of the developer's
// credentials or addresses reach it. A failed test shows the end of its output.
func Start(t testing.TB, dir string, env []string, program string, args ...string) *Process {
	t.Helper()
	name := filepath.Base(program)
	log, err := os.CreateTemp(dir, name+"-*.log")
	require.NoError(t, err)
	defer log.Close()

	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir}, env...)
	require.NoError(t, confine(cmd))

	p := &Process{name: name, logPath: log.Name(), cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go p.run(started)
	require.NoError(t, <-started, "starting %s (as nobody, if the test runs as root)", program)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("the end of %s's output:\n%s", name, lastLines(p.Output(), 25))
		}
	})
	return p
}

func (p *Process) run(started chan<- error) {
	// The kernel kills the program when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.exited)
	err := p.cmd.Start()
	started <- err
	if err == nil {
		_ = p.cmd.Wait() // A server only ever ends badly; Await reports an early end.
	}
}

// Kill ends the program and its descendants with SIGKILL, and waits for it.
func (p *Process) Kill() {
	select {
	case <-p.exited:
	default:
		killTree(p.cmd.Process)
		<-p.exited
	}
}

// Interrupt sends the program SIGINT, and returns its exit code: -1 if it had to be killed.
func (p *Process) Interrupt() int {
	_ = p.cmd.Process.Signal(os.Interrupt) // It fails only if the program has ended.
	select {
	case <-p.exited:
	case <-time.After(startTimeout):
		p.Kill()
	}
	return p.cmd.ProcessState.ExitCode()
}

// Signal sends the program a signal, such as SIGSTOP.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// PID returns the program's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// LogPath returns the file that holds the program's output until the test ends.
func (p *Process) LogPath() string { return p.logPath }

// Output returns all that the program has printed.
func (p *Process) Output() string {
	out, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(out)
}

// errPortTaken says that another program took a port after FreePorts chose it.
var errPortTaken = errors.New("address already in use")

// Await calls ready until it returns nil. It gives up when the program ends,
// or after some minutes.
func (p *Process) Await(ready func() error) error {
	deadline := time.After(startTimeout)
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			if strings.Contains(p.Output(), errPortTaken.Error()) {
				return fmt.Errorf("%s: %w", p.name, errPortTaken)
			}
			return fmt.Errorf("%s ended before it was ready: %s", p.name, p.cmd.ProcessState)
		case <-deadline:
			return fmt.Errorf("%s is not ready after %s: %w", p.name, startTimeout, err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// onFreePorts calls start with n free ports, and again if one was taken meanwhile.
func onFreePorts(t testing.TB, n int, start func(ports []int) error) {
	t.Helper()
	err := errPortTaken
	for try := 0; try < 3 && errors.Is(err, errPortTaken); try++ {
		err = start(FreePorts(t, n))
	}
	require.NoError(t, err)
}

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
