package podnet

import (
	"fmt"
	"net"
	"net/netip"
	"path"
	"strconv"
)

// These variables of the DaemonSet are the network's settings. Machines get them too.
const (
	EnvPool         = "POOL"
	EnvPort         = "PORT"
	EnvMTU          = "MTU"
	EnvAPIServer    = "API_SERVER"
	EnvCNIConfigDir = "CNI_CONFIG_DIR"
)

// These variables tell one agent who it is. An ordinary node's agent has only the first.
const (
	// EnvNode is the node whose pods the agent serves.
	EnvNode    = "NODE_NAME"
	EnvMachine = "MACHINE"
	EnvRange   = "RANGE"
	EnvCA      = "CA"
	// EnvTokenFile names the file with a machine's token, which is TokenFile.
	EnvTokenFile = "TOKEN_FILE"
	// EnvNomad is set on a Nomad client, which needs a CNI list.
	EnvNomad = "ON_NOMAD"
)

// With this variable and value, iptables takes the machine's lock and not its container's. That
// needs the machine's process namespace.
const (
	MachinesLock     = "XTABLES_LOCKFILE"
	MachinesLockPath = "/proc/1/root/run/xtables.lock"
)

// TokenFile is where the kubelet keeps a machine's token up to date, in the agent's container.
const TokenFile = "/secrets/token"

// The kubelet runs Program in the agent's container, with one of these commands.
const (
	Program = "podbridge-network"
	// SetToken writes its input to TokenFile.
	SetToken = "set-token"
	// Guarded fails unless the machine holds back the traffic of pods whose policies it does not know.
	Guarded = "guarded"
)

// ModulesDir holds the kernel's modules, on the machine and in the agent's container.
const ModulesDir = "/lib/modules"

// Settings are the same for all agents.
type Settings struct {
	// Pool holds the machines' ranges.
	Pool netip.Prefix
	// Port is WireGuard's UDP port. Inside the tunnel, a machine's agent answers on this TCP port.
	Port, MTU int
	// APIServer is the "host:port" at which agents reach the API server, or is empty.
	APIServer    string
	CNIConfigDir string
}

// ParseSettings reads the settings from variables. An error names the one that is wrong.
func ParseSettings(getenv func(string) string) (Settings, error) {
	wrong := func(name, want string) (Settings, error) {
		return Settings{}, fmt.Errorf("the setting %s is %q, but must be %s", name, getenv(name), want)
	}
	s := Settings{APIServer: getenv(EnvAPIServer), CNIConfigDir: getenv(EnvCNIConfigDir)}
	var err error
	s.Pool, err = netip.ParsePrefix(getenv(EnvPool))
	if err != nil || !s.Pool.Addr().Is4() || s.Pool != s.Pool.Masked() || s.Pool.Bits() < 8 || s.Pool.Bits() > RangeBits {
		return wrong(EnvPool, "an IPv4 network from /8 to /24, such as 10.208.0.0/14")
	}
	if s.Port, err = strconv.Atoi(getenv(EnvPort)); err != nil || s.Port < 1 || s.Port > 65535 {
		return wrong(EnvPort, "a port from 1 to 65535")
	}
	if s.MTU, err = strconv.Atoi(getenv(EnvMTU)); err != nil || s.MTU < 576 || s.MTU > 9000 {
		return wrong(EnvMTU, "a number from 576 to 9000")
	}
	if _, _, err := net.SplitHostPort(s.APIServer); s.APIServer != "" && err != nil {
		return wrong(EnvAPIServer, "empty, or of the form host:port")
	}
	if !path.IsAbs(s.CNIConfigDir) {
		return wrong(EnvCNIConfigDir, "an absolute path")
	}
	return s, nil
}
