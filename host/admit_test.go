package host

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/provider"
)

// waivers returns what the operator would have to allow for the pod to run.
func waivers(t *testing.T, p *Provider, pod *v1.Pod) []string {
	findings, err := p.admit(t.Context(), pod)
	require.NoError(t, err)
	needed := podbridge.Waivers(findings)
	_, err = podbridge.Policy{Allow: needed}.Apply(findings)
	require.NoError(t, err)
	return needed
}

func TestADaemonSetMustNameOurTaint(t *testing.T) {
	ours := v1.Taint{Key: TaintKey, Value: "podbridge", Effect: v1.TaintEffectNoSchedule}
	cordon := v1.Taint{Key: v1.TaintNodeUnschedulable, Effect: v1.TaintEffectNoSchedule}
	for name, c := range map[string]struct {
		owner, key string
		taints     []v1.Taint
		want       []string
	}{
		"it tolerates everything": {"DaemonSet", "", []v1.Taint{ours}, []string{"spec.tolerations"}},
		"it names another taint":  {"DaemonSet", cordon.Key, []v1.Taint{cordon, ours}, []string{"spec.tolerations"}},
		"it names ours":           {"DaemonSet", TaintKey, []v1.Taint{ours, cordon}, nil},
		"ours was removed":        {"DaemonSet", "", []v1.Taint{cordon}, nil},
		"no DaemonSet":            {"ReplicaSet", "", []v1.Taint{ours}, nil},
	} {
		client, pod := newCluster("v1.34.3"), testPod("pod")
		require.NoError(t, client.Tracker().Add(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "virtual"}, Spec: v1.NodeSpec{Taints: c.taints}}))
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: c.owner, Controller: ptr.To(true)}}
		pod.Spec.Tolerations = []v1.Toleration{{Key: c.key, Operator: v1.TolerationOpExists}}
		assert.ElementsMatch(t, c.want, waivers(t, testProvider(t, idleBackend{}, client, Config{}), pod), name)
	}
}

func TestAPodThatAPolicyWouldRestrictIsRefused(t *testing.T) {
	const denyIn, allowIn = "policyTypes: [Ingress]", "{policyTypes: [Ingress], ingress: [{}]}"
	for name, c := range map[string]struct {
		specs   []string
		refused bool
	}{
		"deny all":               {[]string{denyIn}, true},
		"one port":               {[]string{"{policyTypes: [Egress], egress: [{ports: [{port: 53}]}]}"}, true},
		"its label":              {[]string{"{policyTypes: [Ingress], podSelector: {matchLabels: {app: web}}}"}, true},
		"another label":          {[]string{"{policyTypes: [Ingress], podSelector: {matchLabels: {app: db}}}"}, false},
		"allow all beside deny":  {[]string{denyIn, allowIn}, false},
		"open only on one side":  {[]string{allowIn, "policyTypes: [Egress]"}, true},
		"nothing in a namespace": {nil, false},
	} {
		p, pod := testProvider(t, idleBackend{}, newCluster("v1.34.3"), Config{}), testPod("pod")
		pod.Labels = map[string]string{"app": "web"}
		for i, spec := range c.specs {
			policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: string(rune('a' + i))}}
			require.NoError(t, yaml.UnmarshalStrict([]byte(spec), &policy.Spec))
			require.NoError(t, p.policies.informer.Informer().GetIndexer().Add(policy))
		}
		assert.Equal(t, c.refused, len(waivers(t, p, pod)) > 0, name)
		pod.Namespace = "other"
		assert.Empty(t, waivers(t, p, pod), name)
	}
}

func TestABrokerGetsNoPodThatAPolicyWouldRestrict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pending := inPhase(testPod("pending"), v1.PodPending)
		pending.Spec.RestartPolicy = v1.RestartPolicyNever
		r := newPodRig(t, pending, inPhase(testPod("running"), v1.PodRunning))
		p := testProvider(t, idleBackend{}, r.client, Config{})
		policies := p.policies.informer.Informer().GetIndexer()
		denyAll := &networkingv1.NetworkPolicy{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "deny-all"},
			Spec:       networkingv1.NetworkPolicySpec{PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}},
		}
		require.NoError(t, policies.Add(denyAll))
		r.admit = p.admitToBroker
		waiving := testProvider(t, idleBackend{}, r.client, Config{Provider: provider.Config{Policy: podbridge.Policy{Allow: []string{"metadata.labels"}}}})
		waiving.policies = p.policies
		require.NoError(t, waiving.admitToBroker(t.Context(), pending))

		status := r.start(t).after(time.Minute, "pending").Status
		assert.Equal(t, v1.PodPending, status.Phase)
		assert.Contains(t, status.Message, "The NetworkPolicy deny-all selects this pod")
		assert.Equal(t, []string{"create running"}, r.called())

		require.NoError(t, policies.Delete(denyAll))
		time.Sleep(maxRetryDelay)
		assert.Equal(t, []string{"create running", "create pending"}, r.called())
	})
}
