package differential

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/test/rig/lab"
)

var (
	podNames = flag.String("pods", "^(mount-nested|random-01)$", "a regular expression for the pods to run; the default is a sample")
	atOnce   = flag.Int("at-once", 3, "how many pods run at a time")
)

// reporterImages holds the reporter's images by name.
var reporterImages = map[string]plan.ImageFacts{
	reporterImage:                   {Entrypoint: []string{"/reporter"}, Cmd: []string{"default-arg"}},
	"registry.lab/reporter:latest":  {Entrypoint: []string{"/reporter"}, Cmd: []string{"default-arg"}},
	"registry.lab/reporter:nonroot": {Entrypoint: []string{"/reporter"}, Cmd: []string{"default-arg"}, User: "1234"},
}

// prepareLab makes the reporter's images and the folder for hostPath volumes.
func prepareLab(t *testing.T) *lab.Lab {
	l, root := lab.Require(t), t.TempDir()
	out, err := exec.Command("go", "build", "-race=false", "-buildvcs=false", "-ldflags=-s -w", "-o", filepath.Join(root, "reporter"), "./reporter").CombinedOutput()
	require.NoError(t, err, "%s", out)
	for _, dir := range []string{"bin", "etc", "run", "tmp"} {
		require.NoError(t, os.Mkdir(filepath.Join(root, dir), 0o755))
	}
	// These are the commands of the fixtures.
	for _, name := range []string{"app", "bin/echo", "bin/sh", "bin/check", "bin/warm"} {
		require.NoError(t, os.Symlink("/reporter", filepath.Join(root, name)))
	}
	for name, text := range map[string]string{
		"etc/passwd": "root:x:0:0::/root:/bin/sh\napp:x:1000:1001::/home/app:/bin/sh\n",
		"etc/group":  "root:x:0:\nstaff:x:50:app\napp:x:1001:\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o644))
	}
	for name, facts := range reporterImages {
		l.PushImage(t, name, lab.Image{Layers: []string{root}, User: facts.User, Entrypoint: facts.Entrypoint, Cmd: facts.Cmd})
	}
	l.Sh(t, "mkdir -p "+hostVolume+"/inner && cd "+hostVolume+" && echo outer >file && echo inner >inner/file")
	return l
}

// A node runs one pod at a time for each caller.
type node interface {
	// start creates the pod and its objects, until the end of the test.
	start(t *testing.T, c conformance.Recording, pod *v1.Pod)
	// change creates or replaces ConfigMaps and Secrets.
	change(t *testing.T, namespace string, objects plan.Sources)
	// get returns the pod as it is now, and whether it has settled.
	get(t *testing.T, pod *v1.Pod) (*v1.Pod, bool)
	log(pod *v1.Pod, container string) (string, error)
}

// eachPod runs test as a subtest for each of the chosen pods, in order, a few at a time.
func eachPod(t *testing.T, test func(*testing.T, conformance.Recording)) {
	chosen, err := regexp.Compile(*podNames)
	require.NoError(t, err)
	cases := slices.DeleteFunc(slices.Concat(storyPods(t), allPods(t)), func(c conformance.Recording) bool { return !chosen.MatchString(c.Name) })
	require.NotEmpty(t, cases, "no pod has a name that matches -pods")

	var running sync.WaitGroup
	cpu := semaphore.NewWeighted(millicores)
	slots := make(chan struct{}, *atOnce)
	for _, c := range cases {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			if share := shareOf(c); share > 0 && cpu.Acquire(t.Context(), share) == nil {
				defer cpu.Release(share)
			}
			t.Run(c.Name, func(t *testing.T) { test(t, c) })
		})
	}
	running.Wait()
}

// millicores is how much of the guest's two cores the pods may ask for at a time.
const millicores = 1700

func shareOf(c conformance.Recording) int64 {
	if len(c.Services) > 0 {
		return millicores // Two fixtures have a Service at one address.
	}
	pod := c.Pod.DeepCopy()
	podspec.Default(pod)
	requests := podspec.ContainerRequests(&pod.Spec)
	if own := pod.Spec.Resources; own != nil && !own.Requests.Cpu().IsZero() {
		requests = own.Requests
	}
	return requests.Cpu().MilliValue()
}

// observe runs c's pod in a namespace of its own, and returns c with the node's answers. It reads
// the status when that equals want, or else when the pod has been settled for a while.
func observe(t *testing.T, n node, c conformance.Recording, want *v1.PodStatus, while time.Duration) conformance.Recording {
	pod := c.Pod.DeepCopy()
	pod.Namespace = lab.NodeName("ns")
	podspec.Default(pod)
	n.start(t, c, pod)

	var settledSince time.Time
	for deadline := time.Now().Add(2 * lab.Patience); ; time.Sleep(500 * time.Millisecond) {
		now, isSettled := n.get(t, pod)
		if !isSettled || !slices.Equal(reporters(now.Status), reporters(pod.Status)) {
			settledSince = time.Now()
		}
		pod.Status, c.Status = now.Status, steadyStatus(now.Status)
		if isSettled && (time.Since(settledSince) >= while || want != nil && len(statusDifferences(*want, c.Status)) == 0) {
			break
		}
		require.True(t, time.Now().Before(deadline), "the pod does not settle: %s", asJSON(now.Status))
	}

	c.Containers = map[string]conformance.View{}
	for _, container := range containers(pod) {
		if slices.Contains(reporters(pod.Status), container.Name) {
			require.EventuallyWithT(t, func(t *assert.CollectT) {
				log, err := n.log(pod, container.Name)
				require.NoError(t, err)
				c.Containers[container.Name], err = steadyView(c, pod, container, log)
				require.NoError(t, err)
			}, 2*time.Minute, time.Second)
		}
	}
	return c
}

func recorded(t *testing.T, name string) conformance.Recording {
	all := recordings()
	i := slices.IndexFunc(all, func(r conformance.Recording) bool { return r.Name == name })
	require.GreaterOrEqual(t, i, 0, "the kubelet's answer is missing: run `make record-kubelet PODS=%s`", name)
	return all[i]
}

var recordings = sync.OnceValue(conformance.Recordings)

func TestEveryPodIsRecordedAsItIsNow(t *testing.T) {
	cases := allPods(t)
	assert.Len(t, recordings(), len(cases))
	for _, c := range cases {
		r := recorded(t, c.Name)
		r.Containers, r.Status = nil, v1.PodStatus{}
		assert.JSONEq(t, asJSON(c), asJSON(r), "the pod has changed: run `make record-kubelet PODS=%s`", c.Name)
	}
}
