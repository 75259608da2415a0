package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/plan"
)

const (
	reporterImage = "registry.lab/reporter:1"
	// hostVolume is a folder of the guest whose content does not change.
	hostVolume = "/var/lib/lab-volume"
)

// beyondTheLab holds the fixtures that no node in the lab can run.
var beyondTheLab = map[string]string{
	"resources-gpu": "it has no GPU",
	"volume-claim":  "it has no NFS server",
	"volume-nfs":    "it has no NFS server",
}

// exitCodes holds the fixtures' containers that are to fail, as "pod/container".
var exitCodes = map[string]int{"init-fails/check": 2, "restart-never/one": 1}

// allPods returns the pods to run, as recordings without answers. The likeliest to differ come first.
func allPods(t *testing.T) (all []conformance.Recording) {
	named, err := manifest.Load("testdata/pods.yaml")
	require.NoError(t, err)
	for _, p := range named {
		all = append(all, newCase(p.Pod.Name, p.Pod, p.Sources))
	}
	for seed := range randomPods {
		pod, sources := randomPod(uint64(seed))
		all = append(all, newCase(pod.Name, pod, sources))
	}
	for _, f := range conformance.Fixtures() {
		if beyondTheLab[f.Name] == "" {
			useTheLab(f.Pod)
			all = append(all, newCase(f.Name, f.Pod, f.Options.Sources))
		}
	}
	return all
}

// useTheLab replaces a fixture's made-up images and node folders.
func useTheLab(pod *v1.Pod) {
	for _, c := range containers(pod) {
		latest := strings.HasSuffix(c.Image, "/app") || strings.HasSuffix(c.Image, ":latest")
		c.Image = reporterImage
		if latest {
			c.Image = "registry.lab/reporter:latest"
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.HostPath != nil {
			volume.HostPath.Path = hostVolume
		}
	}
}

// newCase tells each reporter to act as the pod expects: to end or stay, and to listen.
func newCase(name string, pod *v1.Pod, sources plan.Sources) conformance.Recording {
	template := conformance.Recording{}.Options().Node
	pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	pod.Namespace, pod.Spec.NodeName = v1.NamespaceDefault, template.Name
	if pod.UID == "" {
		pod.UID = "00000000-0000-4000-8000-000000000001"
	}
	isJob := pod.Spec.RestartPolicy == v1.RestartPolicyNever || pod.Spec.RestartPolicy == v1.RestartPolicyOnFailure
	for i, c := range containers(pod) {
		if isInit := i < len(pod.Spec.InitContainers); (isInit || isJob) && c.RestartPolicy == nil {
			setDefault(c, "REPORTER_EXIT", strconv.Itoa(exitCodes[name+"/"+c.Name]))
		}
		if len(c.Ports) > 0 && (c.ReadinessProbe != nil || c.Lifecycle != nil) {
			setDefault(c, "REPORTER_LISTEN", fmt.Sprint(c.Ports[0].ContainerPort))
		}
	}
	services := slices.DeleteFunc(sources.Services, func(s *v1.Service) bool { return s.Name == "kubernetes" })
	return conformance.Recording{Name: name, Pod: pod, ConfigMaps: sources.ConfigMaps, Secrets: sources.Secrets, Services: services}
}

func setDefault(c *v1.Container, name, value string) {
	if !slices.ContainsFunc(c.Env, func(e v1.EnvVar) bool { return e.Name == name }) {
		c.Env = append(c.Env, v1.EnvVar{Name: name, Value: value})
	}
}

// containers returns the init containers, and then the others.
func containers(pod *v1.Pod) (all []*v1.Container) {
	for _, list := range [][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// copiesIn returns copies of the objects, with those of the pod's own namespace moved to another.
func copiesIn[T interface {
	metav1.Object
	DeepCopy() T
}](namespace string, objects []T) (copies []T) {
	for _, object := range objects {
		object = object.DeepCopy()
		if object.GetNamespace() == "" || object.GetNamespace() == v1.NamespaceDefault {
			object.SetNamespace(namespace)
		}
		copies = append(copies, object)
	}
	return copies
}
