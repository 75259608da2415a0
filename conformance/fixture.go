package conformance

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/plan"
)

// PodIP is the address that [Expected] takes the pod to get. A fixture's pod does not
// have it yet: the back end fills it in, or refuses.
const PodIP = "192.0.2.10"

// HostIP is the address of the machine that [Expected] takes the pod to run on.
const HostIP = "192.0.2.1"

const (
	nodeName     = "node-1"
	podUID       = "00000000-0000-4000-8000-000000000001"
	image        = "example.com/app:1"
	accountToken = "fixture-token"
)

// Fixture is a small pod that an API server admits, and what a kubelet makes of it.
type Fixture struct {
	Name string
	// Doc says which of a kubelet's rules the pod shows.
	Doc string
	Pod *v1.Pod
	// Options holds the objects that the pod refers to, and the node that Want assumes.
	Options plan.Options
	Want    Expected
}

// Expected is what a kubelet would run. It is written from the kubelet's rules, and
// not computed by package plan. Exactly one of its fields is set.
type Expected struct {
	// Containers holds the app and init containers by name.
	Containers map[string]Process
	// Missing is the name of an object or key that the pod waits for.
	Missing string
	// Invalid is the path of a field that keeps the pod from ever running.
	Invalid string
}

// Process is what one container is given, beyond what its image holds.
type Process struct {
	// Command replaces the image's ENTRYPOINT, and Args its CMD.
	Command, Args []string
	Env           map[string]string
	// Files holds the files of the mounted volumes by their path in the container.
	Files map[string]File
}

// File is a file that a container sees.
type File struct {
	Data []byte
	Mode fs.FileMode
}

//go:embed fixtures/*.yaml
var fixtureFiles embed.FS

// Fixtures returns new copies of all fixtures, sorted by name. A later release may
// have more.
func Fixtures() []Fixture {
	entries, err := fixtureFiles.ReadDir("fixtures")
	must(err)
	all := make([]Fixture, len(entries))
	for i, entry := range entries {
		all[i], _, err = readFixture(strings.TrimSuffix(entry.Name(), ".yaml"))
		must(err)
	}
	slices.SortFunc(all, func(a, b Fixture) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// LoadFixture returns a new copy of one fixture, and ends the test if there is none
// of that name.
func LoadFixture(t testing.TB, name string) Fixture {
	t.Helper()
	f, _, err := readFixture(name)
	if err != nil {
		t.Fatalf("conformance: fixture %q: %v", name, err)
	}
	return f
}

// expectedDoc is the last document of a fixture's file.
type expectedDoc struct {
	metav1.TypeMeta
	Containers map[string]struct {
		Command []string          `json:"command"`
		Args    []string          `json:"args"`
		Env     map[string]string `json:"env"`
		Files   map[string]struct {
			Text   string      `json:"text"`
			Base64 []byte      `json:"base64"`
			Mode   fs.FileMode `json:"mode"`
		} `json:"files"`
	} `json:"containers"`
	Missing string `json:"missing"`
	Invalid string `json:"invalid"`
	// Facts and Statuses are for this package's tests of plan and status.
	Facts    map[string]string `json:"facts"`
	Statuses []struct {
		Anew       bool              `json:"anew"`
		Deleted    bool              `json:"deleted"`
		Given      map[string]string `json:"given"`
		Phase      v1.PodPhase       `json:"phase"`
		Conditions map[string]string `json:"conditions"`
		Containers map[string]string `json:"containers"`
	} `json:"statuses"`
}

func readFixture(name string) (Fixture, expectedDoc, error) {
	var doc expectedDoc
	file := "fixtures/" + name + ".yaml"
	data, err := fixtureFiles.ReadFile(file)
	if err != nil {
		return Fixture{}, doc, err
	}
	last := bytes.LastIndex(data, []byte("---"))
	if err := yaml.UnmarshalStrict(data[last:], &doc); err != nil {
		return Fixture{}, doc, fmt.Errorf("%s: %w", file, err)
	}
	pods, err := manifest.Parse(file, data[:last])
	if err != nil {
		return Fixture{}, doc, err
	}
	pod, sources := pods[0].Pod, pods[0].Sources
	headless, err := headlessServices(data[:last])
	if err != nil {
		return Fixture{}, doc, fmt.Errorf("%s: %w", file, err)
	}
	sources.Services = append(sources.Services, headless...)
	pod.UID = cmp.Or(pod.UID, podUID)
	pod.Spec.NodeName = nodeName
	comment, _, _ := strings.Cut(string(data), "\n")
	return Fixture{
		Name: name, Doc: strings.Trim(comment, "# \r"),
		Pod: pod, Options: nodeOptions(sources), Want: doc.expected(),
	}, doc, nil
}

// headlessServices returns those of a fixture. Package manifest leaves them out, since they give
// a pod no variable, but a translator is to be tried with them too.
func headlessServices(manifests []byte) (all []*v1.Service, _ error) {
	for doc := range bytes.SplitSeq(manifests, []byte("\n---")) {
		if !bytes.Contains(doc, []byte("clusterIP: None")) {
			continue
		}
		service := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: v1.NamespaceDefault}}
		if err := yaml.UnmarshalStrict(doc, service); err != nil {
			return nil, err
		}
		all = append(all, service)
	}
	return all, nil
}

func (doc expectedDoc) expected() Expected {
	want := Expected{Missing: doc.Missing, Invalid: doc.Invalid}
	if doc.Containers != nil {
		want.Containers = map[string]Process{}
	}
	for name, c := range doc.Containers {
		p := Process{Command: c.Command, Args: c.Args, Env: c.Env}
		if c.Files != nil {
			p.Files = map[string]File{}
		}
		for path, f := range c.Files {
			p.Files[path] = File{Data: append([]byte(f.Text), f.Base64...), Mode: f.Mode}
		}
		want.Containers[name] = p
	}
	return want
}

// nodeOptions describes the node that all of this package's pods are on.
func nodeOptions(sources plan.Sources) plan.Options {
	sources.Tokens = map[string]string{"": accountToken, "vault": accountToken}
	return plan.Options{Sources: sources, Node: plan.Node{
		Name: nodeName, IP: HostIP, ClusterDNS: []string{"198.51.100.10"}, ClusterDomain: "cluster.local",
		Allocatable: v1.ResourceList{v1.ResourceCPU: resource.MustParse("4"), v1.ResourceMemory: resource.MustParse("8Gi")},
	}}
}

// barePod returns a pod with one container, that asks for nothing.
func barePod(namespace, name string) *v1.Pod {
	return &v1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: podUID},
		Spec:       v1.PodSpec{NodeName: nodeName, Containers: []v1.Container{{Name: "app", Image: image}}},
	}
}
