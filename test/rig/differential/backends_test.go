package differential

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/docker/dockerclient"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/nomadclient"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
	"github.com/podbridge/podbridge/test/rig/lab"
)

func TestLabDocker(t *testing.T) {
	l := prepareLab(t)
	onNetwork := func(t *testing.T, network string) *virtualNode {
		node := ownNode()
		client, err := dockerclient.New(dockerclient.Config{Host: l.DockerHost, Cluster: node.Cluster, Node: node.Name, Translate: docker.Config{Network: network}})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, client.Close()) })
		return startVirtualNode(t, client, node)
	}
	usual := onNetwork(t, "")
	eachPod(t, func(t *testing.T, c conformance.Recording) {
		n := usual
		if c.Name == "resolv-on-named-network" {
			n = onNetwork(t, newNetwork(t, l))
		}
		n.holdToTheKubelet(t, c)
	})
}

// newNetwork makes a network on the lab's Docker, until the end of the test.
func newNetwork(t *testing.T, l *lab.Lab) string {
	name := lab.NodeName("differential")
	call := func(method, path, body string) {
		req, err := http.NewRequest(method, strings.Replace(l.DockerHost, "tcp:", "http:", 1)+"/networks/"+path, strings.NewReader(body))
		require.NoError(t, err)
		req.Header.Set("Content-Type", "application/json")
		resp, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		defer resp.Body.Close()
		require.Less(t, resp.StatusCode, http.StatusMultipleChoices, "%s of the network", method)
	}
	call(http.MethodPost, "create", asJSON(map[string]string{"Name": name}))
	t.Cleanup(func() { call(http.MethodDelete, name, "") })
	return name
}

func TestLabNomad(t *testing.T) {
	l, node := prepareLab(t), ownNode()
	client, err := nomadclient.New(nomadclient.Config{
		Address: l.NomadAddr, Cluster: node.Cluster, Node: node.Name,
		Translate: nomad.Config{AllowPrivileged: true, AllowVolumes: true, AllowCapabilities: []string{"all"}},
	})
	require.NoError(t, err)
	eachPod(t, startVirtualNode(t, client, node).holdToTheKubelet)
}

// ownNode returns the recordings' node, in a cluster that no other user of the lab has.
func ownNode() plan.Node {
	node := conformance.Recording{}.Options().Node
	node.Cluster = lab.NodeName("differential")
	return node
}

func (n *virtualNode) holdToTheKubelet(t *testing.T, c conformance.Recording) {
	if _, isStory := stories[c.Name]; isStory {
		n.holdToStory(t, c)
		return
	}
	want := recorded(t, c.Name)
	got := observe(t, n, c, &want.Status, 30*time.Second)
	findings := n.findingsFor(c.Name)
	if i := slices.IndexFunc(findings, podbridge.Finding.Refuses); i >= 0 {
		t.Logf("refused: %v", findings[i])
		assert.Empty(t, got.Containers, "a pod that was refused has run")
		if want.Status.Reason != "" {
			assert.Equal(t, []any{want.Status.Phase, want.Status.Reason}, []any{got.Status.Phase, got.Status.Reason}, "a kubelet rejects it too")
		}
		return
	}
	namedFields := map[string]int{}
	for _, d := range differences(want, got) {
		if f, named := namedBy(d, c.Pod, findings); named {
			namedFields[f.Field]++
		} else {
			t.Errorf("no finding: %v", d)
		}
	}
	t.Logf("differences that findings name, by field: %v", namedFields)
}

func (n *virtualNode) holdToStory(t *testing.T, c conformance.Recording) {
	statuses := follow(t, n, c, func(waited time.Duration) bool {
		findings := n.findingsFor(c.Name)
		_, excused := stories[c.Name].excuseIn(findings)
		return excused && waited > time.Minute || slices.ContainsFunc(findings, refusesForGood)
	})
	step, all := storyDifferences(t, c.Name, statuses, n.findingsFor(c.Name))
	if f, excused := stories[c.Name].excuseIn(n.findingsFor(c.Name)); excused && len(all) > 0 {
		t.Logf("step %d differs, as a finding says: %v\n%v", step, f, all)
		return
	}
	for _, d := range all {
		t.Errorf("no finding: step %d: %v", step, d)
	}
}

// virtualNode is a provider with its default duties.
type virtualNode struct {
	*provider.Provider
	backend backend.Backend
	facts   plan.Node
	source  *source

	mu     sync.Mutex
	events []provider.Event
}

func startVirtualNode(t *testing.T, b backend.Backend, facts plan.Node) *virtualNode {
	n := &virtualNode{backend: b, facts: facts, source: &source{
		Source:      provider.StaticSource(conformance.Recording{}.Options().Sources),
		byNamespace: map[string]plan.Sources{}, watchers: map[string][]func(){},
	}}
	var err error
	n.Provider, err = provider.New(b, provider.Config{Node: facts, Source: n.source, OnEvent: func(e provider.Event) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.events = append(n.events, e)
	}})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = n.Run(ctx) }) // It only ends with ctx.
	t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	return n
}

// source gives each pod's namespace its own objects.
type source struct {
	// Source has the tokens, and the API server's Service.
	provider.Source

	mu          sync.Mutex
	byNamespace map[string]plan.Sources
	watchers    map[string][]func()
}

// add puts objects in a namespace, before any of the same names.
func (s *source) add(namespace string, objects plan.Sources) {
	s.mu.Lock()
	old, watchers := s.byNamespace[namespace], s.watchers[namespace]
	s.byNamespace[namespace] = plan.Sources{
		ConfigMaps: append(copiesIn(namespace, objects.ConfigMaps), old.ConfigMaps...),
		Secrets:    append(copiesIn(namespace, objects.Secrets), old.Secrets...),
		Services:   append(copiesIn(namespace, objects.Services), old.Services...),
	}
	s.mu.Unlock()
	for _, changed := range watchers {
		changed()
	}
}

// Watch tells of each change in the namespace, which has only one pod.
func (s *source) Watch(_, namespace, _ string, changed func()) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers[namespace] = append(s.watchers[namespace], changed)
	return func() {}
}

func (s *source) in(namespace string) provider.Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	if objects, has := s.byNamespace[namespace]; has {
		return provider.StaticSource(objects)
	}
	return s.Source
}

func (s *source) ConfigMap(ctx context.Context, namespace, name string) (*v1.ConfigMap, error) {
	return s.in(namespace).ConfigMap(ctx, namespace, name)
}

func (s *source) Secret(ctx context.Context, namespace, name string) (*v1.Secret, error) {
	return s.in(namespace).Secret(ctx, namespace, name)
}

func (s *source) Services(ctx context.Context, namespace string) ([]*v1.Service, error) {
	return s.in(namespace).Services(ctx, namespace)
}

func (s *source) Image(_ context.Context, c *plan.Container) (plan.ImageFacts, error) {
	return reporterImages[c.Image.Value], nil
}

func (n *virtualNode) start(t *testing.T, c conformance.Recording, pod *v1.Pod) {
	pod.UID = types.UID(lab.NodeName("uid"))
	n.source.add(pod.Namespace, plan.Sources{ConfigMaps: c.ConfigMaps, Secrets: c.Secrets, Services: c.Services})
	require.NoError(t, n.CreatePod(t.Context(), pod))
	t.Cleanup(func() {
		ctx := context.Background()
		if t.Failed() {
			t.Logf("findings: %v", n.findingsFor(c.Name))
		}
		assert.NoError(t, n.DeletePod(ctx, pod))
		id := podbridge.Identity{Cluster: n.facts.Cluster, Node: n.facts.Name, Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
		assert.Eventually(t, func() bool {
			_, err := n.backend.Get(ctx, id)
			return podbridge.KindOf(err) == podbridge.ErrNotFound
		}, lab.Patience, 2*time.Second, "the workload stays")
	})
}

func (n *virtualNode) change(_ *testing.T, namespace string, objects plan.Sources) {
	n.source.add(namespace, objects)
}

func (n *virtualNode) get(t *testing.T, pod *v1.Pod) (*v1.Pod, bool) {
	now, err := n.GetPod(t.Context(), pod.Namespace, pod.Name)
	require.NoError(t, err)
	return now, settled(now, false) || slices.ContainsFunc(n.findingsFor(pod.Name), podbridge.Finding.Refuses)
}

func (n *virtualNode) log(pod *v1.Pod, container string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	stream, err := n.Logs(ctx, pod.Namespace, pod.Name, container, backend.LogOptions{})
	if err != nil {
		return "", err
	}
	defer stream.Close()
	log, err := io.ReadAll(stream)
	return string(log), err
}

// findingsFor returns what a user is told in the events of that pod and of the node.
func (n *virtualNode) findingsFor(pod string) (findings []podbridge.Finding) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, e := range n.events {
		if e.Pod == nil || e.Pod.Name == pod {
			findings = append(findings, e.Findings...)
		}
	}
	return findings
}
