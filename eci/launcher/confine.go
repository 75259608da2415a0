//go:build linux

package main

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/podbridge/podbridge/eci/internal/launch"
)

// confine applies the settings to the calling thread.
//
// Only a process with CAP_SETPCAP may shrink its bounding set, and only one with CAP_SYS_ADMIN
// may add a seccomp filter while it can still gain privileges. Any other gets no-new-privileges,
// whatever the settings say. That keeps it from all that it has dropped.
func confine(s launch.Settings) error {
	bounding := boundingSet()
	if missing := s.Need &^ bounding; missing != 0 {
		return fmt.Errorf("the container was not given %v", missing.Names())
	}
	shrunk, err := shrinkBoundingSet(bounding & s.Drop)
	if err != nil {
		return fmt.Errorf("dropping capabilities from the bounding set: %w", err)
	}
	effective, err := dropHeld(s.Drop)
	if err != nil {
		return fmt.Errorf("dropping capabilities: %w", err)
	}
	if s.NoNewPrivileges || !shrunk || s.Seccomp && effective&launch.Named("SYS_ADMIN") == 0 {
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return fmt.Errorf("setting no-new-privileges: %w", err)
		}
	}
	if s.Seccomp {
		if err := applyDefaultProfile(bounding &^ s.Drop); err != nil {
			return fmt.Errorf("applying the seccomp profile: %w", err)
		}
	}
	return nil
}

const capabilityBits = 64

func boundingSet() (set launch.Capabilities) {
	for number := range capabilityBits {
		// The kernel answers with an error only for a number that it does not know.
		if held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, uintptr(number), 0, 0, 0); held == 1 {
			set |= 1 << number
		}
	}
	return set
}

// shrinkBoundingSet reports false if the thread may not do that.
func shrinkBoundingSet(drop launch.Capabilities) (bool, error) {
	for number := range capabilityBits {
		if drop&(1<<number) == 0 {
			continue
		}
		err := unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(number), 0, 0, 0)
		if errors.Is(err, unix.EPERM) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// dropHeld takes capabilities out of the thread's own sets, and returns the effective ones that
// are left. The kernel takes them out of the ambient set with that.
func dropHeld(drop launch.Capabilities) (effective launch.Capabilities, _ error) {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var halves [2]unix.CapUserData
	if err := unix.Capget(&header, &halves[0]); err != nil {
		return 0, err
	}
	for i := range halves {
		half, keep := &halves[i], ^uint32(drop>>(32*i))
		half.Effective &= keep
		half.Permitted &= keep
		half.Inheritable &= keep
		effective |= launch.Capabilities(half.Effective) << (32 * i)
	}
	return effective, unix.Capset(&header, &halves[0])
}
