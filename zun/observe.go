package zun

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/zun/internal/record"
)

// Observe returns what a capsule's state says of its pod.
//
// Zun stops refreshing a capsule once it is up, so Running means that a container was
// started, and not that it still runs. Exit codes come from the Docker driver alone;
// without one, an exit is reported as unknown and never as a success.
func Observe(s State) status.Observation {
	seen := observeWorkload(s.Labels, s.Addresses, s.CreatedAt)
	seen.Containers = make([]status.Container, 0, len(s.InitContainers)+len(s.Containers))
	seen.Containers = observeAll(seen.Containers, s.InitContainers, s.Labels[record.InitContainers])
	inits := len(seen.Containers)
	seen.Containers = observeAll(seen.Containers, s.Containers, s.Labels[record.Containers])
	switch s.Status {
	case "Error", "Dead":
		fail(&seen, "CapsuleError", s.StatusReason)
	case "Stopped":
		seen.Outcome = status.Ended
	case "Deleted":
		seen.Outcome = status.Deleted
	case "Unknown":
		seen.Reason, seen.Message = "CapsuleUnknown", cmp.Or(s.StatusReason, "Zun does not know the capsule's state.")
	}
	if seen.Outcome == status.Active {
		holdBackFailures(seen.Containers[:inits], seen.Containers[inits:])
	}
	return seen
}

// observeWorkload returns what both kinds of workload tell alike. Zun hides the compute host
// from a project's members, so the pod's own address stands for its machine's.
func observeWorkload(labels map[string]string, byNetwork map[string][]Address, createdAt string) status.Observation {
	seen := status.Observation{IPs: addresses(byNetwork), Unrouted: labels[record.Unrouted] != "", StartedAt: parseTime(createdAt)}
	if len(seen.IPs) > 0 {
		seen.HostIP = seen.IPs[0]
	}
	return seen
}

// holdBackFailures keeps quiet about a failed init container until an app container has
// started. Zun goes on regardless, so the pod would be reported as failed and then run.
func holdBackFailures(inits, apps []status.Container) {
	if slices.ContainsFunc(apps, func(c status.Container) bool { return c.ID != "" }) {
		return
	}
	for i := range inits {
		if code := inits[i].Exit.Code; code != nil && *code != 0 {
			inits[i].State = status.Unknown
		}
	}
}

// fail ends the pod, since Zun never tries a workload again. Zun starts containers one
// by one, so the reason belongs to the first that is still waiting.
func fail(seen *status.Observation, podReason, reason string) {
	seen.Outcome = status.Failed
	seen.Reason, seen.Message = podReason, cmp.Or(reason, "Zun gave no reason.")
	i := slices.IndexFunc(seen.Containers, func(c status.Container) bool { return c.State == status.Waiting })
	if i >= 0 && seen.Containers[i].Reason == "" {
		seen.Containers[i].Reason, seen.Containers[i].Message = waitingReason(reason), reason
	}
}

func waitingReason(text string) string {
	text = strings.ToLower(text)
	notFound := strings.Contains(text, "image") && strings.Contains(text, "found")
	if notFound || strings.Contains(text, "pull") || strings.Contains(text, "cannot download image") {
		return "ErrImagePull"
	}
	return "CreateContainerError"
}

func observeAll(all []status.Container, states []ContainerState, names string) []status.Container {
	for i := 0; i < len(states) && names != ""; i++ {
		var name string
		name, names, _ = strings.Cut(names, ",")
		all = append(all, observeContainer(name, &states[i]))
	}
	return all
}

func observeContainer(name string, s *ContainerState) status.Container {
	c := status.Container{Name: name}
	switch s.Status {
	case "Creating", "Created", "Rebuilding":
		c.State = status.Waiting
		return c
	case "Restarting":
		c.State, c.Reason = status.Waiting, "CrashLoopBackOff"
	case "Running":
		c.State, c.StartedAt = status.Running, parseTime(s.UpdatedAt)
	case "Paused":
		c.State, c.Ready = status.Running, ptr.To(false)
	case "Stopped", "Dead", "Deleted":
		c.State, c.Exit = status.Exited, observeExit(s)
	case "Error":
		if _, ran := parseExit(s.StatusDetail); !ran {
			c.State, c.Reason, c.Message = status.Waiting, waitingReason(s.StatusReason), s.StatusReason
			return c
		}
		c.State, c.Exit = status.Exited, observeExit(s)
	default:
		return c
	}
	c.ID = containerID(s.UUID)
	return c
}

func containerID(uuid string) string {
	if uuid == "" {
		return ""
	}
	return "zun://" + uuid
}

func observeExit(s *ContainerState) status.Exit {
	end := status.Exit{Message: s.StatusReason, FinishedAt: parseTime(s.UpdatedAt)}
	if exit, known := parseExit(s.StatusDetail); known {
		end.Code = &exit.code
		if exit.runtimeError {
			exit.code, end.Reason = exitCodeStartError, reasonStartError
		}
	}
	return end
}

// addresses lists IPv4 before IPv6, and networks in the order of their IDs.
func addresses(byNetwork map[string][]Address) []string {
	networks := slices.Sorted(maps.Keys(byNetwork))
	var ips []string
	for _, v6 := range []bool{false, true} {
		for _, id := range networks {
			for _, a := range byNetwork[id] {
				if (a.Version == 6) == v6 {
					ips = append(ips, a.Addr)
				}
			}
		}
	}
	return ips
}

// parseTime reads the forms that Zun's releases have used. Anything else is unknown.
func parseTime(text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	for _, layout := range [...]string{time.DateTime, time.DateTime + "Z07:00", time.RFC3339, "2006-01-02T15:04:05"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t
		}
	}
	return time.Time{}
}
