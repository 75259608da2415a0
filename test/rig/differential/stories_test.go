package differential

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/test/rig/lab"
)

// A story is a pod of testdata/stories that is followed from step to step. Its containers tell
// what they saw by their exit codes and termination messages, so only statuses are recorded.
type story struct {
	// steps are followed by one that waits for the pod's end, unless it has none.
	steps   []step
	endless bool
	// excuse matches the "field: message" of a finding that names a difference in this story.
	excuse string
}

// A step waits for a status, which is recorded, and then creates or replaces objects.
type step struct {
	until func(v1.PodStatus) bool
	then  plan.Sources
}

const (
	storyDir    = "testdata/stories"
	envReadOnce = `env.*: .*keeps the values`
)

var stories = map[string]story{
	"command-not-found": {excuse: `command.*: .*StartError`},
	"env-after-init": {excuse: envReadOnce, steps: []step{
		{until: inState("prepare", "Running"), then: plan.Sources{ConfigMaps: configMap("env-after-init", "STAGE", "late")}},
	}},
	"files-change": {excuse: `volumes.*: .*keep the content`, steps: []step{{until: inState("app", "Running"), then: changedObjects}}},
	"hosts-shared": {excuse: `/etc/hosts.*(shared|of its own|its own copy|others? .*see)`},
	"init-before-secret": {excuse: `env.*The pod can start once`, steps: []step{
		{until: inState("app", "CreateContainerConfigError"), then: plan.Sources{Secrets: secret("init-before-secret", "word", "made-later")}},
	}},
	"memory-emptydir-cap":  {excuse: `emptyDir.*: .*(size|large)`},
	"message-short-secret": {excuse: `terminationMessage.*not read`},
	"one-image-missing": {excuse: `image.*: .*(holds up|other container|whole pod)`, endless: true, steps: []step{
		{until: func(st v1.PodStatus) bool {
			return inState("present", "Completed")(st) && inState("absent", "ImagePullBackOff")(st)
		}},
	}},
	"privileged-cgroupns":     {excuse: `privileged.*cgroup`},
	"resolv-on-named-network": {excuse: `dns(Policy|Config).*resolv.conf`},
	"restart-after-change": {excuse: envReadOnce, steps: []step{
		{until: inState("app", "Running"), then: changedObjects},
		{until: func(st v1.PodStatus) bool {
			return inState("app", "Running")(st) && st.ContainerStatuses[0].RestartCount > 0
		}},
	}},
	"shared-pids-keeps-others": {excuse: `shareProcessNamespace.*(UTS|IPC)`},
	"shared-pids-pkill":        {excuse: `shareProcessNamespace.*kill`},
}

var changedObjects = plan.Sources{ConfigMaps: configMap("settings", "level", "new"), Secrets: secret("login", "word", "second-word")}

func configMap(name, key, value string) []*v1.ConfigMap {
	return []*v1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{key: value}}}
}

func secret(name, key, value string) []*v1.Secret {
	return []*v1.Secret{{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{key: []byte(value)}}}
}

// inState returns a test for a container's state, which is "Running" or a reason.
func inState(container, state string) func(v1.PodStatus) bool {
	return func(st v1.PodStatus) bool {
		return slices.ContainsFunc(slices.Concat(st.InitContainerStatuses, st.ContainerStatuses), func(c v1.ContainerStatus) bool {
			return c.Name == container && (c.State.Running != nil && state == "Running" ||
				c.State.Waiting != nil && c.State.Waiting.Reason == state || c.State.Terminated != nil && c.State.Terminated.Reason == state)
		})
	}
}

func ended(st v1.PodStatus) bool { return podspec.Terminal(st.Phase) }

func (s story) allSteps() []step {
	if s.endless {
		return s.steps
	}
	return append(slices.Clip(s.steps), step{until: ended})
}

// storyPods returns the stories' pods, as recordings without answers.
func storyPods(t *testing.T) (all []conformance.Recording) {
	files, err := filepath.Glob(storyDir + "/*.yaml")
	require.NoError(t, err)
	for _, file := range files {
		pods, err := manifest.Load(file)
		require.NoError(t, err)
		pod, sources := pods[0].Pod, pods[0].Sources
		pod.Spec.NodeName = conformance.Recording{}.Options().Node.Name
		all = append(all, conformance.Recording{Name: pod.Name, Pod: pod, ConfigMaps: sources.ConfigMaps, Secrets: sources.Secrets})
	}
	return all
}

// follow runs a story, and returns the status at each step. If a step's status does not come, or
// giveUp reports true, it takes the one that the pod has and goes on.
func follow(t *testing.T, n node, c conformance.Recording, giveUp func(waited time.Duration) bool) (statuses []v1.PodStatus) {
	pod := c.Pod.DeepCopy()
	pod.Namespace = lab.NodeName("ns")
	podspec.Default(pod)
	n.start(t, c, pod)
	read := func() v1.PodStatus {
		now, _ := n.get(t, pod)
		return storyStatus(now.Status)
	}
	for _, step := range stories[c.Name].allSteps() {
		since := time.Now()
		for st := read(); !step.until(st) && !ended(st) && !giveUp(time.Since(since)) && time.Since(since) < lab.Patience; st = read() {
			time.Sleep(500 * time.Millisecond)
		}
		// The rest of the status, such as readiness, may come a moment later.
		time.Sleep(3 * time.Second)
		statuses = append(statuses, read())
		n.change(t, pod.Namespace, step.then)
	}
	return statuses
}

// storyStatus is steadyStatus with the run before a restart, and without what depends on the moment or the runtime.
func storyStatus(st v1.PodStatus) v1.PodStatus {
	steady := steadyStatus(st)
	for i := range steady.ContainerStatuses {
		c := &steady.ContainerStatuses[i]
		if waiting := c.State.Waiting; waiting != nil && waiting.Reason == "ErrImagePull" {
			waiting.Reason = "ImagePullBackOff"
		}
		if end := c.State.Terminated; end != nil && end.Reason == "StartError" {
			end.Message = ""
		}
		j := slices.IndexFunc(st.ContainerStatuses, func(whole v1.ContainerStatus) bool { return whole.Name == c.Name })
		// Once the pod has ended, a kubelet may have removed the run before.
		if last := st.ContainerStatuses[j].LastTerminationState.Terminated; last != nil && !ended(st) {
			c.LastTerminationState.Terminated = &v1.ContainerStateTerminated{Reason: last.Reason, ExitCode: last.ExitCode, Message: last.Message}
		}
	}
	return steady
}

// A storyRecording is a story's pod, and the status that a kubelet gave it at each step.
type storyRecording struct {
	Pod      *v1.Pod        `json:"pod"`
	Statuses []v1.PodStatus `json:"statuses"`
}

func storyFile(name string) string { return filepath.Join(storyDir, name+".json") }

func recordedStory(t *testing.T, name string) (r storyRecording) {
	data, err := os.ReadFile(storyFile(name))
	require.NoError(t, err, "the kubelet's answer is missing: run `make record-kubelet PODS=%s`", name)
	require.NoError(t, json.Unmarshal(data, &r))
	return r
}

// storyDifferences returns those of the first step that has any, since the later ones follow from it.
// An imageID is no part of a story, so a finding that names it leaves it out.
func storyDifferences(t *testing.T, name string, got []v1.PodStatus, findings []podbridge.Finding) (step int, all []difference) {
	r := recordedStory(t, name)
	for i, want := range r.Statuses {
		all := slices.DeleteFunc(statusDifferences(want, got[i]), func(d difference) bool {
			_, named := namedBy(d, r.Pod, findings)
			return d.aspect == "imageID" && named
		})
		if len(all) > 0 {
			return i + 1, all
		}
	}
	return 0, nil
}

// excuseIn returns the finding that tells the user why the story goes otherwise.
func (s story) excuseIn(findings []podbridge.Finding) (podbridge.Finding, bool) {
	excuse := regexp.MustCompile(s.excuse)
	for _, f := range findings {
		if refusesForGood(f) || excuse.MatchString(f.Field+": "+f.Message) {
			return f, true
		}
	}
	return podbridge.Finding{}, false
}

func refusesForGood(f podbridge.Finding) bool {
	return f.Refuses() && f.Code != podbridge.CodeMissingReference
}

func TestNoFindingThatEveryPodHasExcusesAStory(t *testing.T) {
	plain := conformance.LoadFixture(t, "minimal")
	_, onDocker, err := plan.Translate(plain.Pod, plain.Options, docker.Config{}, docker.Translate)
	require.NoError(t, err)
	_, onNomad, err := plan.Translate(plain.Pod, plain.Options, nomad.Config{}, nomad.Translate)
	require.NoError(t, err)
	for name, s := range stories {
		f, excused := s.excuseIn(slices.Concat(onDocker, onNomad))
		assert.False(t, excused, "%s: %v", name, f)
	}
}

func TestEveryStoryIsRecordedAsItIsNow(t *testing.T) {
	pods := storyPods(t)
	assert.Len(t, stories, len(pods))
	for _, c := range pods {
		require.Contains(t, stories, c.Name)
		r, steps := recordedStory(t, c.Name), stories[c.Name].allSteps()
		assert.JSONEq(t, asJSON(c.Pod.Spec), asJSON(r.Pod.Spec), "the pod has changed: run `make record-kubelet PODS=%s`", c.Name)
		require.Len(t, r.Statuses, len(steps), c.Name)
		for i, step := range steps {
			assert.True(t, step.until(r.Statuses[i]), "%s: the kubelet did not reach step %d", c.Name, i+1)
		}
		if !stories[c.Name].endless && !strings.HasPrefix(c.Name, "command-") {
			assert.Equal(t, v1.PodSucceeded, r.Statuses[len(steps)-1].Phase, c.Name)
		}
	}
}
