data_dir             = "/var/lib/nomad"
disable_update_check = true
log_level            = "WARN"

advertise {
  http = "10.0.2.15"
  rpc  = "10.0.2.15"
  serf = "10.0.2.15"
}
consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
# Every caller comes from QEMU's one address.
limits { http_max_conns_per_client = 0 }
telemetry { collection_interval = "10s" }

server {
  enabled          = true
  bootstrap_expect = 1
  # On a busy machine a late heartbeat would mark every allocation lost.
  min_heartbeat_ttl = "2m"
  heartbeat_grace   = "10m"
}
client {
  enabled           = true
  network_interface = "eth0"
  cni_path          = "/usr/lib/cni"
  cpu_total_compute = 4000
  memory_total_mb   = 400000
  gc_max_allocs     = 1000
  options = {
    # The env_* fingerprinters call cloud metadata addresses.
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"     = "docker"
  }
}
plugin "docker" {
  config {
    allow_privileged = true
    allow_caps       = ["all"]
    infra_image      = "registry.k8s.io/pause:3.10.1"
    volumes { enabled = true }
    gc { image = false }
  }
}
