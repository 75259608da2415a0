data_dir             = "/var/lib/nomad"
disable_update_check = true
log_level            = "WARN"

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
telemetry { collection_interval = "10s" }

client {
  enabled           = true
  servers           = ["10.0.2.2"]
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
