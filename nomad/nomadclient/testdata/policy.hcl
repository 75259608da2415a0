namespace "default" {
  capabilities = ["list-jobs", "read-job", "submit-job", "read-logs", "alloc-exec", "alloc-lifecycle"]
  variables {
    path "nomad/jobs/pb-*" {
      capabilities = ["list", "read", "write", "destroy"]
    }
  }
}
node {
  policy = "read"
}
