package eci_test

import (
	"strings"
	"testing"
)

// sidecars returns init containers, each with the given members, that are sidecars.
func sidecars(members ...string) string {
	list := make([]string, len(members))
	for i, m := range members {
		list[i] = "{name: side" + string(rune('a'+i)) + ", image: p, restartPolicy: Always, " + m + "}"
	}
	return "initContainers: [" + strings.Join(list, ",") + "]"
}

func TestSidecars(t *testing.T) {
	const first, ordered = "spec.initContainers[0].", "spec.initContainers[0].restartPolicy approximated Differs"
	const env1, env2 = "Container.1.EnvironmentVar.", "Container.2.EnvironmentVar."
	runRows(t, map[string]row{
		"start first and stop last": {
			spec: sidecars("", ""),
			want: params{
				env1 + "1.Key": "ECI_CONTAINER_LAUNCH_PRIORITY", env1 + "1.Value": "2", env2 + "1.Value": "1",
				env1 + "2.Key": "ECI_CONTAINER_EXIT_PRIORITY", env1 + "2.Value": "-2", env2 + "2.Value": "-1",
				env1 + "3.Key": absent, "Container.3.Name": "app", "Container.3.EnvironmentVar.1.Key": absent,
			},
			findings: []string{ordered, "spec.initContainers[1].restartPolicy approximated Differs"},
		},
		"in a job": {
			spec:     "restartPolicy: Never, " + sidecars(""),
			want:     params{env1 + "3.Key": "ECI_CONTAINER_TYPE", env1 + "3.Value": "sidecar", env1 + "4.Key": "ECI_CONTAINER_IGNORE_EXIT_CODE"},
			findings: []string{first + "restartPolicy approximated Unconfirmed"},
		},
		"the pod's own priority wins": {
			spec:     sidecars("env: [{name: ECI_CONTAINER_EXIT_PRIORITY, value: '7'}]"),
			want:     params{env1 + "1.Value": "7", env1 + "2.Key": "ECI_CONTAINER_LAUNCH_PRIORITY", env1 + "3.Key": absent},
			findings: []string{ordered},
		},
		"the variables need room": {
			spec: sidecars("env: [" + repeat(240, "{name: A#}") + "]"), findings: []string{ordered, first + "env refused TooLarge"},
		},
		"a readiness probe holds the others back": {
			spec: sidecars("readinessProbe: {tcpSocket: {port: 80}}"), want: params{"Container.1.ReadinessProbe.TcpSocket.Port": "80"},
			findings: []string{ordered, first + "readinessProbe approximated Differs"},
		},
		"so does a startup probe": {
			spec:     sidecars("startupProbe: {exec: {command: [up]}}"),
			want:     params{"Container.1.ReadinessProbe.Exec.Command.1": "up", "Container.1.ReadinessProbe.FailureThreshold": "2147483647"},
			findings: []string{ordered, first + "startupProbe approximated Differs"},
		},
		"before an init container": {
			spec:     "initContainers: [{name: side, image: p, restartPolicy: Always}, {name: init, image: i}]",
			findings: []string{first + "restartPolicy refused Unsupported"},
		},
	})
}
