package provider

import (
	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

func has[A any](value any) bool {
	_, ok := value.(A)
	return ok
}

// dutiesOf returns the duties that a back end's abilities make possible, and those that it
// leaves to the host.
func dutiesOf(b backend.Backend) (possible, declared podbridge.Duties, err error) {
	runtime, stops := has[backend.Runtime](b), has[backend.ContainerStopper](b)
	reaches := has[backend.Execer](b) || has[backend.Dialer](b)
	delegator, declares := b.(backend.Delegator)
	if declares {
		declared = delegator.Duties()
	}
	for _, need := range []struct {
		duties podbridge.Duties
		met    bool
		takes  string
	}{
		{podbridge.DutyDeadline, true, ""},
		{podbridge.DutyReadiness | podbridge.DutyStartup, reaches, "Execer or Dialer"},
		{podbridge.DutyLiveness | podbridge.DutyHooks, reaches && stops, "ContainerStopper, and Execer or Dialer"},
		{podbridge.DutyOrder | podbridge.DutyRestarts, runtime || has[backend.ContainerStarter](b), "Runtime or ContainerStarter"},
		{podbridge.DutyEnv, runtime, "Runtime"},
		{podbridge.DutyFiles, has[backend.FileReplacer](b), "FileReplacer"},
		{podbridge.DutyImages | podbridge.DutyEphemeral, runtime || has[backend.Updater](b), "Runtime or Updater"},
		{podbridge.DutyResize, has[backend.Updater](b), "Updater"},
		{podbridge.DutyMessages, has[backend.Logger](b), "Logger"},
		{podbridge.DutyEviction, has[backend.DiskReader](b), "DiskReader"},
	} {
		if need.met {
			possible |= need.duties
		} else if declared.Has(need.duties) {
			return 0, 0, podbridge.Errorf(podbridge.ErrInvalid,
				"provider: the back end leaves %q to the host, which takes package backend's %s", (declared & need.duties).String(), need.takes)
		}
	}
	if !declares {
		// An Updater may well change images alone.
		declared = possible &^ podbridge.DutyResize
	}
	return possible, declared, nil
}
