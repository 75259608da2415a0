package servers

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"testing"
)

// NomadOptions changes the agent that StartNomad starts.
type NomadOptions struct {
	// Config is the HCL of one more configuration file, such as a client
	// block with host volumes. It is merged over the defaults.
	Config string
}

// Nomad is an agent that is both server and client, in datacenter dc1, with
// room for hundreds of jobs. Its raw_exec driver runs tasks as plain processes.
type Nomad struct {
	*Process
	// Addr is the HTTP API, as NOMAD_ADDR wants it.
	Addr string
	// Dir is writable by tasks. Allocations' directories are in Dir/data/alloc.
	Dir string
}

// StartNomad starts an agent and waits until it can place jobs and store
// Variables. The end of the test kills it and every task that it runs.
func StartNomad(t testing.TB, opts NomadOptions) *Nomad {
	t.Helper()
	Require(t)
	program := Tool(t, "nomad")
	n := &Nomad{}
	onFreePorts(t, 3, func(ports []int) error {
		n.Dir, n.Addr = Dir(t), "http://"+loopback(ports[0])
		base := fmt.Sprintf(nomadConfig, filepath.Base(n.Dir), n.Dir+"/data", "unix://"+n.Dir+"/no-consul", ports[0], ports[1], ports[2])
		args := []string{"agent", "-config", writeFile(t, n.Dir, "base.hcl", base)}
		if opts.Config != "" {
			args = append(args, "-config", writeFile(t, n.Dir, "test.hcl", opts.Config))
		}
		n.Process = Start(t, n.Dir, nil, program, args...)
		return n.Await(n.ready)
	})
	return n
}

func (n *Nomad) ready() error {
	var nodes []struct {
		Name, Status string
		Drivers      map[string]struct{ Healthy bool }
	}
	if err := n.Get("/v1/nodes", &nodes); err != nil {
		return err
	}
	if len(nodes) != 1 || nodes[0].Name != filepath.Base(n.Dir) || nodes[0].Status != "ready" {
		return errors.New("its node is not ready")
	}
	if !nodes[0].Drivers["raw_exec"].Healthy {
		return errors.New("its driver is not healthy")
	}
	var keys []struct{}
	if err := n.Get("/v1/operator/keyring/keys", &keys); err != nil {
		return err
	}
	if len(keys) == 0 {
		return errors.New("it has no key to encrypt Variables with")
	}
	return nil
}

// Get decodes the JSON answer to a GET of path, such as /v1/jobs, into v.
func (n *Nomad) Get(path string, v any) error {
	body, err := get(http.DefaultClient, n.Addr+path, "")
	if err != nil {
		return err
	}
	return json.Unmarshal(body, v)
}

const nomadConfig = `
name                 = %q
data_dir             = %q
bind_addr            = "127.0.0.1"
disable_update_check = true

# Nothing listens at this address: a Consul on the same machine is left alone.
consul {
  address          = %q
  auto_advertise   = false
  client_auto_join = false
  server_auto_join = false
}
ports {
  http = %d
  rpc  = %d
  serf = %d
}
advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}
# By default every task's executor is asked for its usage each second.
telemetry {
  collection_interval = "1h"
}
server {
  enabled          = true
  bootstrap_expect = 1
  # On a busy machine a late heartbeat would mark every allocation lost.
  heartbeat_grace = "10m"
}
client {
  enabled           = true
  network_interface = "lo"
  cpu_total_compute = 400000
  memory_total_mb   = 400000

  # Finished tasks keep their logs, however full the disk is.
  gc_max_allocs            = 5000
  gc_disk_usage_threshold  = 100
  gc_inode_usage_threshold = 100

  options = {
    "driver.allowlist" = "raw_exec"
    # The env_* fingerprinters call cloud metadata addresses.
    "fingerprint.denylist" = "bridge,cgroup,cni,consul,env_aws,env_azure,env_digitalocean,env_gce,vault"
  }
}
plugin "raw_exec" {
  config {
    enabled    = true
    no_cgroups = true
  }
}
`
