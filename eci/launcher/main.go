//go:build linux

// Launcher confines itself as ECI's API can't, and then becomes a container's command. It drops
// capabilities, sets no-new-privileges and applies the default seccomp profile, as the variable
// PODBRIDGE_LAUNCHER says. If it can't do all of that, the command does not run.
//
//	launcher COMMAND [ARG]...
//	launcher --install PATH
//	launcher --grpc SCHEME PORT [SERVICE]
//	launcher --get SCHEME PORT PATH [HEADER]...
//
// The second form copies the program to a volume that the pod's containers share. The last two
// are probes that ECI lacks. Build it without cgo, so that it runs in any image.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/podbridge/podbridge/eci/internal/launch"
)

// startError is the exit code that a kubelet reports for a command that can't start.
const startError = 128

func main() {
	// Confinement belongs to a thread, so the one that is confined must be the one that runs the command.
	runtime.LockOSThread()
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, launch.Name+":", err)
		os.Exit(startError)
	}
}

func run(argv []string) error {
	text, confined := os.LookupEnv(launch.Variable)
	if !confined && len(argv) == 2 && argv[0] == launch.Install {
		return install(argv[1])
	}
	if len(argv) > 0 && (argv[0] == launch.GRPC || argv[0] == launch.Get) {
		ip, err := podIP()
		if err != nil {
			return err
		}
		return probe(ip, argv)
	}
	settings, err := launch.Parse(text)
	if err != nil {
		return err
	}
	if len(argv) == 0 {
		return errors.New("no command is specified")
	}
	if err := errors.Join(os.Unsetenv(launch.Variable), confine(settings)); err != nil {
		return err
	}
	program, err := exec.LookPath(argv[0])
	if err != nil && !errors.Is(err, exec.ErrDot) { // A runtime follows "." in PATH too.
		return err
	}
	return fmt.Errorf("exec %s: %w", program, syscall.Exec(program, argv, os.Environ()))
}

// install may run again for the same volume, as any init container may.
func install(path string) error {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	draft := path + ".new"
	if err := os.WriteFile(draft, self, 0o700); err != nil {
		return err
	}
	if err := os.Chmod(draft, 0o755); err != nil {
		return err
	}
	return os.Rename(draft, path)
}
