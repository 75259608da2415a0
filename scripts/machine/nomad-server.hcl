bind_addr            = "10.0.2.2"
disable_update_check = true
log_level            = "WARN"

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
limits { http_max_conns_per_client = 0 }

server {
  enabled          = true
  bootstrap_expect = 1
  # On a busy machine a late heartbeat would mark every allocation lost.
  min_heartbeat_ttl = "2m"
  heartbeat_grace   = "10m"
  default_scheduler_config { scheduler_algorithm = "spread" }
}
