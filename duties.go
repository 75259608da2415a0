package podbridge

import (
	"slices"
	"strings"
)

// Duties is a set of the things that a kubelet does while a pod runs, and that the host
// can do in a back end's place. An adapter hands over those that its back end can't do exactly,
// and package provider carries them out. plan.Options can switch them off.
type Duties uint32

const (
	// DutyLiveness runs liveness probes, and stops a container that fails one.
	DutyLiveness Duties = 1 << iota
	// DutyReadiness runs readiness probes.
	DutyReadiness
	// DutyStartup runs startup probes, and stops a container that fails one.
	DutyStartup
	// DutyHooks runs postStart and preStop hooks.
	DutyHooks
	// DutyRestarts starts a container again after a kubelet's back-off.
	DutyRestarts
	// DutyFiles keeps ConfigMap, Secret, downward API and projected volumes fresh.
	DutyFiles
	// DutyDeadline ends a pod whose activeDeadlineSeconds have passed.
	DutyDeadline
	// DutyImages restarts a container whose image has changed.
	DutyImages
	// DutyResize changes a running container's resources.
	DutyResize
	// DutyEphemeral adds ephemeral containers to a running pod.
	DutyEphemeral
	// DutyMessages takes a failed container's termination message from the end of its log,
	// where the container's terminationMessagePolicy asks for that.
	DutyMessages
	// DutyOrder starts each container in its turn: after the init containers before it, and
	// after the postStart hook of the one before.
	DutyOrder
	// DutyEnv reads a container's env each time that it starts. An object that is missing
	// then holds up no other container. Only a backend.Runtime can leave this to the host.
	DutyEnv
	// DutyEviction ends a pod that writes more to the disk than its limits allow.
	DutyEviction

	// DutyProbes is the three kinds of probe.
	DutyProbes = DutyLiveness | DutyReadiness | DutyStartup
	// DutyUpdates is the three kinds of change to a running pod.
	DutyUpdates = DutyImages | DutyResize | DutyEphemeral
	// DutyStarts is the duties that start containers. They can't be switched off, since
	// nothing else would start them.
	DutyStarts = DutyOrder | DutyRestarts | DutyEnv
)

// DutiesLabel is the label under which a workload keeps the duties that it leaves to the host,
// as [Duties.String] writes them. A workload without it leaves none.
const DutiesLabel = "podbridge.duties"

// dutyNames are in the order of the bits. They stay on running workloads, so none may change.
var dutyNames = [...]string{"liveness", "readiness", "startup", "hooks", "restarts", "files", "deadline", "images", "resize", "ephemeral", "messages", "order", "env", "eviction"}

// AllDuties returns every duty that this release knows.
func AllDuties() Duties { return 1<<len(dutyNames) - 1 }

// Has reports whether d holds any of the given duties.
func (d Duties) Has(duties Duties) bool { return d&duties != 0 }

// String returns the duties' names with commas between them, as in "liveness,files".
func (d Duties) String() string {
	var names []string
	for i, name := range dutyNames {
		if d.Has(1 << i) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}

// ParseDuties reads what [Duties.String] wrote. A name that it does not know gives an
// [ErrInvalid] error, together with the duties that it does know.
func ParseDuties(text string) (duties Duties, err error) {
	for name := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		if i := slices.Index(dutyNames[:], name); i >= 0 {
			duties |= 1 << i
		} else {
			err = Errorf(ErrInvalid, "%q is no duty; the duties are %s", name, AllDuties())
		}
	}
	return duties, err
}

// MarshalText returns what [Duties.String] does.
func (d Duties) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads the text as [ParseDuties] does.
func (d *Duties) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDuties(string(text))
	return err
}
