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
	k8stesting "k8s.io/client-go/testing"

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
		"needs ClientCAFile": {Listen: netip.MustParseAddrPort("192.0.2.1:10250")},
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
		{"v1.34.3", "v1.34.3+podbridge", updatingBackend{}, Config{}, false},
		{"v1.35.1-gke.100", "v1.35.1+podbridge", updatingBackend{}, Config{}, true},
		{"v1.40.0", "v1.37.0+podbridge", updatingBackend{}, Config{}, true},
		{"v1.36.0", "v1.36.0+podbridge", updatingBackend{}, noResize, false},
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
	assert.Equal(t, "metadata.name=-", client.Actions()[0].(k8stesting.ListAction).GetListRestrictions().Fields.String())
	assert.Equal(t, "metadata.name=-", client.Actions()[1].(k8stesting.WatchAction).GetWatchRestrictions().Fields.String())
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

func TestAStatusUndoesNothingOfOthers(t *testing.T) {
	client := newCluster("v1.34.3")
	p := testProvider(t, idleBackend{}, client, Config{})
	stale := testPod("pod")
	stale.Labels, stale.Finalizers = map[string]string{"release": "old"}, []string{"removed-since"}
	stale.Status.Conditions = []v1.PodCondition{{Type: v1.ContainersReady, Status: v1.ConditionTrue}, {Type: "a", Status: v1.ConditionFalse}}
	latest := testPod("pod")
	latest.Labels = map[string]string{"release": "new"}
	latest.Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: "a"}, {ConditionType: "b"}, {ConditionType: "unset"}}
	latest.Status.Conditions = []v1.PodCondition{{Type: "a", Status: v1.ConditionTrue}, {Type: "b", Status: v1.ConditionTrue}}
	require.NoError(t, client.Tracker().Add(latest))
	require.NoError(t, p.caches.pods.Informer().GetStore().Add(latest))

	written, err := statusClient{client.CoreV1(), p.caches.pods.Lister()}.Pods("default").UpdateStatus(t.Context(), stale, metav1.UpdateOptions{})
	require.NoError(t, err)
	assert.Equal(t, latest.ObjectMeta, written.ObjectMeta)
	assert.Equal(t, append(stale.Status.Conditions[:1:1], latest.Status.Conditions...), written.Status.Conditions)
}
