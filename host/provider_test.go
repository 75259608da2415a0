package host

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

func TestLinksNoSDK(t *testing.T) {
	deps, err := exec.Command("go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(deps), "k8s.io/client-go")
	assert.NotRegexp(t, `github.com/(aliyun|gophercloud|hashicorp/nomad|docker/docker/|moby/moby)`, string(deps))
}

func TestConfigRefused(t *testing.T) {
	for want, cfg := range map[string]Config{
		"Provider.Node.Name": {Provider: provider.Config{Node: plan.Node{Name: "Big"}}},
		"at least 2s":        {LeaderElection: &LeaderElection{LeaseDuration: time.Second}},
		"Listen must be":     {Listen: netip.MustParseAddrPort("0.0.0.0:10250")},
		"go together":        {CertFile: "cert"},
		"CertFile: open":     {CertFile: "absent", KeyFile: "absent"},
		"ClientCAFile: ":     {ClientCAFile: "absent"},
		"Labels: Invalid":    {Labels: map[string]string{"a b": ""}},
		"Taints[0]":          {Taints: []v1.Taint{{Key: "a", Effect: "Never"}}},
		"at least 10m":       {Source: SourceConfig{TokenLifetime: time.Minute}},
		"registryMirrors":    {Source: SourceConfig{RegistryMirrors: map[string][]string{"*": {"nowhere"}}}},
	} {
		_, err := NewProvider(t.Context(), idleBackend{}, newCluster("v1.34.3"), cfg)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, podbridge.ErrInvalid, podbridge.KindOf(err), want)
	}
}

func TestNodeVersionAndFeatures(t *testing.T) {
	noResize := Config{Provider: provider.Config{DisabledDuties: podbridge.DutyResize}}
	for _, c := range []struct {
		server, kubelet string
		backend         backend.Backend
		cfg             Config
		declares        bool
	}{
		{"v1.34.3", "v1.34.3+podbridge", resizingBackend{}, Config{}, false},
		{"v1.35.1-gke.100", "v1.35.1+podbridge", resizingBackend{}, Config{}, true},
		{"v1.40.0", "v1.37.0+podbridge", resizingBackend{}, Config{}, true},
		{"v1.36.0", "v1.36.0+podbridge", resizingBackend{}, noResize, false},
		{"v1.36.0", "v1.36.0+podbridge", updatingBackend{}, Config{}, false},
		{"v1.36.0", "v1.36.0+podbridge", idleBackend{}, Config{}, false},
	} {
		node := &v1.Node{}
		testProvider(t, c.backend, newCluster(c.server), c.cfg).describe(node)
		assert.Equal(t, c.kubelet, node.Status.NodeInfo.KubeletVersion)
		assert.Equal(t, c.declares, node.Status.DeclaredFeatures != nil, c)
	}
}

func TestProvideKeepsTheCallersLabelsAndTaints(t *testing.T) {
	p := testProvider(t, idleBackend{}, newCluster("v1.34.3"), Config{Labels: map[string]string{"type": "mine"}})
	theirs := v1.Taint{Key: "theirs", Effect: v1.TaintEffectNoExecute}
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "virtual", Labels: map[string]string{"zone": "a"}}, Spec: v1.NodeSpec{Taints: []v1.Taint{theirs}}}
	_, _, err := p.Provide(nodeutil.ProviderConfig{Node: node})
	require.ErrorContains(t, err, "NodeOpt")
	require.NoError(t, p.NodeOpt()(&nodeutil.NodeConfig{}))
	_, _, err = p.Provide(nodeutil.ProviderConfig{Node: node})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{
		"zone": "a", "type": "mine", "kubernetes.io/hostname": "virtual", "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
	}, node.Labels)
	assert.Equal(t, []v1.Taint{theirs, {Key: TaintKey, Value: "podbridge", Effect: v1.TaintEffectNoSchedule}}, node.Spec.Taints)

	_, _, err = p.Provide(nodeutil.ProviderConfig{Node: &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "other"}}})
	assert.ErrorContains(t, err, `the node is "other"`)
}

func TestNodeOptListsNoSecrets(t *testing.T) {
	client := newCluster("v1.34.3")
	var c nodeutil.NodeConfig
	require.NoError(t, testProvider(t, idleBackend{}, client, Config{}).NodeOpt()(&c))
	client.ClearActions()
	_, err := c.Client.CoreV1().Secrets("").List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	_, err = c.Client.CoreV1().ConfigMaps("").Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Empty(t, client.Actions())
}

func TestWhatTheBackEndLacksIsSaidAtOnce(t *testing.T) {
	routes := testProvider(t, idleBackend{}, newCluster("v1.34.3"), Config{}).routes()
	for request, want := range map[string]string{
		"POST /portForward/default/pod":      "can't connect to pods' ports",
		"GET /containerLogs/default/pod/app": "serves no logs",
		"GET /stats/summary":                 "does not measure",
		"GET /metrics/resource":              "does not measure",
	} {
		method, path, _ := strings.Cut(request, " ")
		answer := httptest.NewRecorder()
		routes.ServeHTTP(answer, httptest.NewRequest(method, path, nil))
		assert.Equal(t, http.StatusBadRequest, answer.Code, request)
		assert.Contains(t, answer.Body.String(), want)
	}
}

func TestTheProviderGetsTheClustersUIDAndNotTheListeningAddress(t *testing.T) {
	p := testProvider(t, idleBackend{}, newCluster("v1.34.3"), Config{Provider: provider.Config{EnvResolved: true}})
	cfg := p.providerConfig("cluster-uid")
	assert.EqualValues(t, "cluster-uid", cfg.Node.ClusterUID)
	assert.Empty(t, cfg.Node.IP)
	assert.False(t, cfg.EnvResolved)
	assert.Error(t, cfg.Lease(), "it is not held before Run")
}
