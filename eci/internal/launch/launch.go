// Package launch holds what a container group and the launcher in it agree on. Running groups
// and operators' launcher images depend on these names and formats, so none may change.
package launch

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// Name is that of the init container that installs the launcher, and of its volume.
	Name = "podbridge-launcher"
	// Dir is where containers mount that volume.
	Dir = "/.podbridge"
	// Path is the launcher in it.
	Path = Dir + "/launcher"
	// Install is the argument on which the launcher copies itself to the path that follows.
	Install = "--install"
	// GRPC has the launcher ask the pod's health service. A scheme, a port and any service follow.
	GRPC = "--grpc"
	// Get has it request a page of the pod. A scheme, a port, a path and headers as "Name: value" follow.
	Get = "--get"
	// Variable holds a container's [Settings]. It is in the container's env, so that probes,
	// hooks and exec get it too.
	Variable = "PODBRIDGE_LAUNCHER"
)

// Settings say how to confine a process.
type Settings struct {
	// Drop holds the capabilities to give up, and Need those that the container must have been given.
	Drop, Need      Capabilities
	NoNewPrivileges bool
	// Seccomp asks for the default profile.
	Seccomp bool
}

const format = "drop=%x need=%x no-new-privileges=%t seccomp=%t"

func (s Settings) String() string {
	return fmt.Sprintf(format, s.Drop, s.Need, s.NoNewPrivileges, s.Seccomp)
}

// Parse reads what [Settings.String] wrote. It fails on anything more, so that an old launcher
// can't pass over a new setting.
func Parse(text string) (s Settings, _ error) {
	if _, err := fmt.Sscanf(text, format, &s.Drop, &s.Need, &s.NoNewPrivileges, &s.Seccomp); err != nil || s.String() != text {
		return Settings{}, fmt.Errorf("%s holds %q, which this launcher can't read", Variable, text)
	}
	return s, nil
}

// Capabilities is a set of Linux capabilities, with a bit for each one's number.
type Capabilities uint64

// All includes the capabilities that later kernels add.
const All = ^Capabilities(0)

// capabilityNames are in the order of their numbers.
var capabilityNames = strings.Fields(`CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP
	LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT
	SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE
	AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE`)

// Named returns the capabilities of these names, as a pod writes them. A name that is no
// capability's counts for nothing, as on a kubelet. That goes for "ALL" too.
func Named(names ...string) (set Capabilities) {
	for _, name := range names {
		if number := slices.Index(capabilityNames, strings.ToUpper(name)); number >= 0 {
			set |= 1 << number
		}
	}
	return set
}

// Names returns the set's names as the kernel's headers write them, such as "CAP_CHOWN".
func (c Capabilities) Names() (names []string) {
	for number, name := range capabilityNames {
		if c&(1<<number) != 0 {
			names = append(names, "CAP_"+name)
		}
	}
	return names
}
