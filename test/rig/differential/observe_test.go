package differential

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/conformance"
)

// settled reports whether a pod has nothing more to do by itself. warned says that it has had a FailedMount event.
func settled(pod *v1.Pod, warned bool) bool {
	if pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed {
		return true
	}
	statuses := pod.Status.ContainerStatuses
	for i, c := range statuses {
		switch waiting := c.State.Waiting; {
		case waiting != nil && strings.Contains(waiting.Message, "timed out"):
			return false // The guest is busy.
		case waiting != nil && slices.Contains([]string{"CreateContainerConfigError", "ImagePullBackOff"}, waiting.Reason):
		case waiting != nil && waiting.Reason == "CrashLoopBackOff" && pod.Spec.RestartPolicy == v1.RestartPolicyAlways:
		case waiting != nil && warned && pod.Status.PodIP == "":
		// The reporter answers no startup probe.
		case c.State.Running != nil && pod.Spec.Containers[i].StartupProbe != nil:
		case c.Ready && pod.Spec.RestartPolicy == v1.RestartPolicyAlways:
		default:
			return false
		}
	}
	return len(statuses) > 0
}

// reporters returns the containers whose process has run, and so has a report in its log.
func reporters(st v1.PodStatus) (names []string) {
	for _, c := range slices.Concat(st.InitContainerStatuses, st.ContainerStatuses) {
		if c.State.Running != nil || c.State.Terminated != nil && c.State.Terminated.Reason != "StartError" {
			names = append(names, c.Name)
		}
	}
	return names
}

// steadyStatus keeps what is the same each time that a kubelet runs the pod.
func steadyStatus(st v1.PodStatus) v1.PodStatus {
	steady := v1.PodStatus{Phase: st.Phase, QOSClass: st.QOSClass}
	// The provider also says here why a pod is Pending, which a kubelet leaves to events.
	if st.Phase != v1.PodPending {
		steady.Reason = st.Reason
	}
	if st.Phase == v1.PodRunning && st.PodIP != "" {
		steady.PodIP = conformance.PodIP
	}
	for _, kind := range []v1.PodConditionType{v1.PodInitialized, v1.ContainersReady, v1.PodReady} {
		for _, c := range st.Conditions {
			if c.Type == kind {
				steady.Conditions = append(steady.Conditions, v1.PodCondition{Type: c.Type, Status: c.Status, Reason: c.Reason})
			}
		}
	}
	steady.InitContainerStatuses = steadyContainers(st.InitContainerStatuses)
	steady.ContainerStatuses = steadyContainers(st.ContainerStatuses)
	return steady
}

func steadyContainers(statuses []v1.ContainerStatus) (all []v1.ContainerStatus) {
	for _, c := range statuses {
		steady := v1.ContainerStatus{Name: c.Name, Ready: c.Ready, Started: c.Started, RestartCount: c.RestartCount}
		switch state := c.State; {
		case state.Running != nil:
			steady.State.Running = &v1.ContainerStateRunning{}
		case state.Terminated != nil:
			steady.State.Terminated = &v1.ContainerStateTerminated{Reason: state.Terminated.Reason, ExitCode: state.Terminated.ExitCode, Message: state.Terminated.Message}
		case state.Waiting != nil:
			steady.State.Waiting, steady.RestartCount = &v1.ContainerStateWaiting{Reason: state.Waiting.Reason}, 0
		}
		if c.State.Waiting == nil && c.ImageID != "" {
			steady.ImageID = "known"
		}
		all = append(all, steady)
	}
	slices.SortFunc(all, func(a, b v1.ContainerStatus) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

var (
	token = regexp.MustCompile(`eyJ[\w-]+\.[\w-]+\.[\w-]+`)
	// A kubelet notes in two annotations where and when it first saw the pod.
	bookkeeping = regexp.MustCompile(`kubernetes\.io/config\.(seen|source)=\\"[^"]*\\"\\n`)
)

// steadyView reads the report in a container's log, and puts c's values in place of those of this run.
func steadyView(c conformance.Recording, ran *v1.Pod, container *v1.Container, log string) (view conformance.View, err error) {
	start := strings.LastIndex(log, `{"argv":`)
	if start < 0 {
		return view, fmt.Errorf("container %s has no report in its log: %q", container.Name, log)
	}
	report := strings.NewReplacer(ran.Namespace, c.Pod.Namespace, string(ran.UID), string(c.Pod.UID)).Replace(log[start:])
	report = token.ReplaceAllString(report, c.Options().Sources.Tokens[""])
	report = bookkeeping.ReplaceAllString(report, "")
	if ip := ran.Status.PodIP; ip != "" && !ran.Spec.HostNetwork {
		report = regexp.MustCompile(regexp.QuoteMeta(ip)+`\b`).ReplaceAllString(report, conformance.PodIP)
	}
	if err := json.NewDecoder(strings.NewReader(report)).Decode(&view); err != nil {
		return view, fmt.Errorf("container %s: %w", container.Name, err)
	}

	if ran.Spec.HostNetwork && ran.Spec.DNSPolicy == v1.DNSClusterFirst {
		view.Resolver = nil
	}
	// Every runtime mounts /dev/shm noexec, but crun loses that flag when containerd binds it.
	if shm, ok := view.Files["/dev/shm"]; ok {
		shm.NoExec = false
		view.Files["/dev/shm"] = shm
	}
	mounts := []string{"/dev/shm", v1.TerminationMessagePathDefault}
	for _, m := range container.VolumeMounts {
		mounts = append(mounts, m.MountPath)
	}
	maps.DeleteFunc(view.Files, func(path string, _ conformance.FileView) bool { return path != "/" && !under(path, mounts...) })
	view.OtherMounts = slices.DeleteFunc(view.OtherMounts, func(path string) bool {
		return path == "/" || under(path, mounts...) || under(path, "/proc", "/sys", "/dev", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf")
	})
	slices.Sort(view.OtherMounts)
	return view, nil
}

func under(path string, parents ...string) bool {
	return slices.ContainsFunc(parents, func(parent string) bool { return path == parent || strings.HasPrefix(path, parent+"/") })
}
