# The tests that are expected to fail. Each entry has a test, by its whole name, and a reason.
- test: "[sig-node] Ephemeral Containers [NodeConformance] will start an ephemeral container in an existing pod [Conformance]"
  reason: &no-new-tasks >-
    Nomad replaces an allocation whose group gains a task (tasksUpdated in scheduler/util.go), which would end the pod.
    The container's status and an event say that it is not run.
- test: "[sig-node] Ephemeral Containers [NodeConformance] should update the ephemeral containers in an existing pod [Conformance]"
  reason: *no-new-tasks
- test: "[sig-node] Secrets should be consumable via the environment [NodeConformance] [Conformance]"
  reason: &no-dash >-
    The Secret's variables have a dash in their names. Nomad 1.6 gets a Variable into env only through a template, whose parser
    takes no dash (loadTemplateEnv in client/allocrunner/taskrunner/template/template.go), and a task's env can't refer to a
    template's (buildEnv in client/taskenv/env.go). The pod is refused with SecretExposed, which a policy can waive.
- test: "[sig-node] Secrets should be consumable as environment variable names variable names with various prefixes [Conformance]"
  reason: *no-dash
- test: "[sig-cli] Kubectl logs logs should be able to retrieve and filter logs [Conformance]"
  reason: >-
    The test asks for --timestamps and --since. Nomad copies a container's output to its log files without times (Start in
    drivers/docker/docklog/docker_logger.go). kubectl gets an error that says so.
