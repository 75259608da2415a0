package conformance

import (
	"embed"
	"encoding/json"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge/plan"
)

// Recording is a pod that was given to a real kubelet 1.34 on containerd, and what came of it.
// Its images have the entrypoint /reporter, the command default-arg and PATH in their
// environment. What differs from run to run is as in a [Fixture]: the pod has [PodIP], for example.
type Recording struct {
	// Name is that of the [Fixture] which the pod was made from, if there is one.
	Name string  `json:"-"`
	Pod  *v1.Pod `json:"pod"`
	// ConfigMaps, Secrets and Services are the objects that existed beside the pod.
	ConfigMaps []*v1.ConfigMap `json:"configMaps,omitempty"`
	Secrets    []*v1.Secret    `json:"secrets,omitempty"`
	Services   []*v1.Service   `json:"services,omitempty"`

	// Containers holds, by name, the containers that ran.
	Containers map[string]View `json:"containers,omitempty"`
	// Status is the status that the pod settled in, without times and the runtime's IDs.
	Status v1.PodStatus `json:"status"`
}

// View is what a container's process sees.
type View struct {
	Argv   []string          `json:"argv"`
	Env    map[string]string `json:"env"`
	Dir    string            `json:"dir"`
	UID    int64             `json:"uid"`
	GID    int64             `json:"gid"`
	Groups []int64           `json:"groups,omitempty"`
	// Confinement holds the capability sets, NoNewPrivs and Seccomp, as /proc/self/status shows them.
	Confinement map[string]string `json:"confinement"`
	// FirstProcess says that its process ID is 1.
	FirstProcess bool   `json:"firstProcess"`
	Hostname     string `json:"hostname"`
	// Hosts is /etc/hosts.
	Hosts string `json:"hosts"`
	// Resolver holds the words of /etc/resolv.conf by their keyword, unless the pod has the node's file.
	Resolver map[string]string `json:"resolver,omitempty"`
	// Sysctls holds a few of those that a pod may set.
	Sysctls map[string]string `json:"sysctls"`
	// Limits holds the cgroup's cpu.max and memory.max.
	Limits map[string]string `json:"limits"`
	// Files holds the root, /dev/shm, the termination message file, and all that is in the
	// pod's mounts. Links are followed, and names that start with two dots are left out.
	Files map[string]FileView `json:"files"`
	// OtherMounts are the mount points that neither the pod nor a kubelet asks for.
	OtherMounts []string `json:"otherMounts,omitempty"`
}

// FileView is a file or directory that a process sees.
type FileView struct {
	// Mode is as fs.FileMode prints it, and Owner is "uid:gid".
	Mode  string `json:"mode"`
	Owner string `json:"owner"`
	// Text is the content, or Binary if that is not UTF-8. Both are empty if the process may not read it.
	Text     string `json:"text,omitempty"`
	Binary   []byte `json:"binary,omitempty"`
	Writable bool   `json:"writable,omitempty"`
	// NoExec and InMemory tell of the mount that it is on.
	NoExec   bool `json:"noExec,omitempty"`
	InMemory bool `json:"inMemory,omitempty"`
}

// Options returns the pod's objects, the API server's Service and the node, as the kubelet had them.
func (r Recording) Options() plan.Options {
	apiServer := &v1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: v1.NamespaceDefault, Name: "kubernetes"},
		Spec:       v1.ServiceSpec{ClusterIP: "198.51.100.1", Ports: []v1.ServicePort{{Name: "https", Port: 443, Protocol: v1.ProtocolTCP}}},
	}
	return nodeOptions(plan.Sources{ConfigMaps: r.ConfigMaps, Secrets: r.Secrets, Services: append(slices.Clone(r.Services), apiServer)})
}

//go:embed recordings/*.json
var recordingFiles embed.FS

// Recordings returns new copies of all recordings: of the fixtures, of pods that back ends are
// apt to get wrong, and of random pods. A later release may have more.
func Recordings() []Recording {
	entries, err := recordingFiles.ReadDir("recordings")
	must(err)
	all := make([]Recording, len(entries))
	for i, entry := range entries {
		data, err := recordingFiles.ReadFile("recordings/" + entry.Name())
		must(err)
		must(json.Unmarshal(data, &all[i]))
		all[i].Name = strings.TrimSuffix(entry.Name(), ".json")
	}
	return all
}
