package dockertest

import (
	"errors"
	"fmt"
	"net/netip"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
)

var (
	dockerName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]+$`)
	hyperName  = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,48}$`)
	hyperSizes = strings.Fields("s1 s2 s3 s4 m1 m2 m3 l1 l2 l3")
)

func (s *Server) validateName(name string) error {
	pattern := dockerName
	if s.opts.HyperSh != nil {
		pattern = hyperName
	}
	if !pattern.MatchString(name) {
		return fmt.Errorf("invalid container name (%s), only %s is allowed", name, pattern)
	}
	return nil
}

// A rule is a condition under which the service refuses a request, and what it says.
type rule struct {
	broken  bool
	message string
}

func firstBroken(rules ...rule) error {
	for _, r := range rules {
		if r.broken {
			return errors.New(r.message)
		}
	}
	return nil
}

func (s *Server) validate(c call, cfg *container.Config, host *container.HostConfig) error {
	err := errors.Join(validateProcess(cfg), validateNetwork(cfg, host), container.ValidateRestartPolicy(host.RestartPolicy))
	if s.opts.HyperSh != nil {
		return errors.Join(err, validateHyper(cfg, host))
	}
	return errors.Join(err, validateResources(host), validateHealth(c, cfg.Healthcheck), validateMounts(c, host.Mounts))
}

func validateProcess(cfg *container.Config) error {
	for _, env := range cfg.Env {
		if name, _, _ := strings.Cut(env, "="); name == "" {
			return fmt.Errorf("invalid environment variable: %s", env)
		}
	}
	return firstBroken(rule{cfg.WorkingDir != "" && !path.IsAbs(cfg.WorkingDir), "the working directory is invalid, it needs to be an absolute path"})
}

func validateNetwork(cfg *container.Config, host *container.HostConfig) error {
	for _, extra := range host.ExtraHosts {
		name, ip, _ := strings.Cut(extra, ":")
		if _, err := netip.ParseAddr(ip); err != nil || name == "" {
			return fmt.Errorf("bad format for add-host: %q", extra)
		}
	}
	joins := host.NetworkMode.IsContainer()
	return firstBroken(
		rule{joins && cfg.Hostname != "", "conflicting options: hostname and the network mode"},
		rule{joins && len(host.Links) > 0, "conflicting options: container type network can't be used with links"},
		rule{joins && len(host.DNS) > 0, "conflicting options: dns and the network mode"},
		rule{joins && len(host.ExtraHosts) > 0, "conflicting options: custom host-to-IP mapping and the network mode"},
		rule{joins && (len(host.PortBindings) > 0 || host.PublishAllPorts), "conflicting options: port publishing and the container type network mode"},
		rule{joins && len(cfg.ExposedPorts) > 0, "conflicting options: port exposing and the container type network mode"},
		rule{host.UTSMode.IsHost() && cfg.Hostname != "", "conflicting options: hostname and the UTS mode"},
		rule{!host.IpcMode.Valid(), "invalid IPC mode"},
		rule{!host.PidMode.Valid(), "invalid PID mode"},
	)
}

func validateResources(host *container.HostConfig) error {
	return firstBroken(
		rule{host.Memory != 0 && host.Memory < 6<<20, "Minimum memory limit allowed is 6MB"},
		rule{host.MemorySwap > 0 && host.MemorySwap < host.Memory, "Minimum memoryswap limit should be larger than memory limit"},
		rule{host.MemorySwap > 0 && host.Memory == 0, "You should always set the Memory limit when using Memoryswap limit"},
		rule{host.MemoryReservation != 0 && host.MemoryReservation < 6<<20, "Minimum memory reservation allowed is 6MB"},
		rule{host.Memory > 0 && host.MemoryReservation > host.Memory, "Minimum memory limit can not be less than memory reservation limit"},
		rule{host.NanoCPUs > 0 && (host.CPUQuota > 0 || host.CPUPeriod > 0), "Conflicting options: Nano CPUs and CPU Quota cannot both be set"},
		rule{host.CPUQuota > 0 && host.CPUQuota < 1000, "CPU cfs quota can not be less than 1ms (i.e. 1000)"},
		rule{host.CPUPeriod != 0 && (host.CPUPeriod < 1000 || host.CPUPeriod > 1000000), "CPU cfs period can not be less than 1ms (i.e. 1000) or larger than 1s (i.e. 1000000)"},
		rule{host.OomScoreAdj < -1000 || host.OomScoreAdj > 1000, "range for oom score adj is [-1000, 1000]"},
	)
}

func validateHealth(c call, h *container.HealthConfig) error {
	if h == nil {
		return nil
	}
	short := func(d time.Duration) bool { return d != 0 && d < container.MinimumDuration }
	return firstBroken(
		rule{slices.ContainsFunc([]time.Duration{h.Interval, h.Timeout, h.StartPeriod, h.StartInterval}, short), "a duration in Healthcheck cannot be less than 1ms"},
		rule{h.Retries < 0, "Retries in Healthcheck cannot be negative"},
		rule{h.StartInterval != 0 && c.before("1.44"), "Healthcheck.StartInterval needs API v1.44 or newer"},
	)
}

func validateMounts(c call, mounts []mount.Mount) error {
	seen := map[string]bool{}
	for _, m := range mounts {
		var (
			vol  mount.VolumeOptions
			bind mount.BindOptions
		)
		if m.VolumeOptions != nil {
			vol = *m.VolumeOptions
		}
		if m.BindOptions != nil {
			bind = *m.BindOptions
		}
		target := path.Clean(m.Target)
		err := firstBroken(
			rule{m.Type != mount.TypeBind && m.Type != mount.TypeVolume && m.Type != mount.TypeTmpfs, "mount type unknown"},
			rule{!path.IsAbs(target), "mount path must be absolute"},
			rule{target == "/", "destination can't be '/'"},
			rule{seen[target], "Duplicate mount point"},
			rule{m.Type == mount.TypeBind && !path.IsAbs(m.Source), "the source path must be absolute"},
			rule{m.Type != mount.TypeVolume && m.VolumeOptions != nil, "field VolumeOptions must not be specified"},
			rule{m.Type != mount.TypeBind && m.BindOptions != nil, "field BindOptions must not be specified"},
			rule{m.Type == mount.TypeVolume && m.Source != "" && !dockerName.MatchString(m.Source), "invalid characters for a local volume name"},
			rule{vol.Subpath != "" && c.before("1.45"), "VolumeOptions.Subpath needs API v1.45 or newer"},
			rule{vol.Subpath != "" && !filepath.IsLocal(vol.Subpath), "subpath must be a relative path within the volume"},
			rule{bind.CreateMountpoint && c.before("1.42"), "BindOptions.CreateMountpoint needs API v1.42 or newer"},
			rule{(bind.ReadOnlyForceRecursive || bind.ReadOnlyNonRecursive) && c.before("1.44"), "recursive read-only options need API v1.44 or newer"},
			rule{bind.Propagation != "" && !slices.Contains(mount.Propagations, bind.Propagation), "invalid propagation mode"},
		)
		if err != nil {
			return fmt.Errorf("invalid mount config for %q: %w", m.Target, err)
		}
		seen[target] = true
	}
	return nil
}

func validDriverOptions(d *mount.Driver) bool {
	if d == nil || len(d.Options) == 0 || d.Name != "" && d.Name != "local" {
		return true
	}
	for key := range d.Options {
		if key != "type" && key != "device" && key != "o" {
			return false
		}
	}
	return d.Options["type"] != "" && d.Options["device"] != ""
}

// validateHyper also refuses the fields that API 1.23 lacked, since a request
// that relies on one cannot have meant what it says.
func validateHyper(cfg *container.Config, host *container.HostConfig) error {
	for port := range host.PortBindings {
		if port.Proto() != "tcp" && port.Proto() != "udp" {
			return fmt.Errorf("invalid proto: %s", port.Proto())
		}
	}
	size, sized := cfg.Labels["sh_hyper_instancetype"]
	return firstBroken(
		rule{sized && !slices.Contains(hyperSizes, size), "unknown instance type " + size},
		rule{!host.NetworkMode.IsBridge() && host.NetworkMode != "", "only the bridge network is supported"},
		rule{len(host.PortBindings) > 32, "at most 32 ports can be published"},
		rule{len(cfg.Volumes)+len(host.Binds) > 4, "at most 4 volumes can be mounted"},
		rule{len(host.Mounts) > 0 || cfg.Healthcheck != nil || cfg.StopTimeout != nil || len(host.Sysctls) > 0, "Mounts, Healthcheck, StopTimeout and Sysctls are not in API 1.23"},
	)
}
