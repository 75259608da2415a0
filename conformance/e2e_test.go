package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/test/rig/servers"
)

func TestE2EAPIServer(t *testing.T) {
	k := servers.StartKubernetes(t)
	// A token volume is no default: it would be added by an admission controller.
	_, err := k.Kubectl("", "patch", "serviceaccount", "default", "-p", `{"automountServiceAccountToken": false}`)
	require.NoError(t, err)

	t.Run("Fixtures", func(t *testing.T) {
		fixtures := Fixtures()
		var docs []string
		for _, f := range fixtures {
			docs = append(docs, fixtureDocs(t, f.Name)...)
		}
		admitted := dryRun(t, k, "strict", docs)
		require.Len(t, admitted, len(fixtures))
		for _, f := range fixtures {
			pod := admitted[f.Pod.Name]
			require.NotNil(t, pod, f.Name)
			pod.Spec.NodeName = nodeName
			assert.Empty(t, defaultingDiff(f.Pod, pod), "%s (-podspec.Default +API server)", f.Name)

			// What a kubelet runs is the same for the manifest and for the admitted pod.
			pod.UID = f.Pod.UID
			f.Pod = pod
			t.Run(f.Name, func(t *testing.T) { checkPlan(t, f) })
		}
	})

	t.Run("Statuses", func(t *testing.T) {
		send := func(pod *v1.Pod, args ...string) *v1.Pod {
			out, err := k.Kubectl(compact(pod), append(args, "-o", "json", "-f", "-")...)
			require.NoError(t, err)
			stored := new(v1.Pod)
			require.NoError(t, json.Unmarshal([]byte(out), stored))
			return stored
		}
		for _, f := range Fixtures() {
			f.Pod.GenerateName, f.Pod.Name, f.Pod.UID = f.Pod.Name+"-", "", ""
			checkStatuses(t, f,
				func() *v1.Pod { return send(f.Pod, "create") },
				func(pod *v1.Pod) { *pod = *send(pod, "replace", "--subresource=status") })
		}
	})

	t.Run("WalkPods", func(t *testing.T) { checkWalkPods(t, k) })
}

// checkWalkPods shows that the walk's values are ones that a node can meet, and tries the defaults on them too.
func checkWalkPods(t *testing.T, k *servers.Kubernetes) {
	_, err := k.Kubectl(`
{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot"}, "automountServiceAccountToken": false}
{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandboxed"}, "handler": "h"}
{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "padded"}, "handler": "h", "overhead": {"podFixed": {"memory": "512Mi"}}}
`, "create", "-f", "-")
	require.NoError(t, err)

	var docs []string
	trials := map[string]trial{}
	for i, trial := range walkTrials() {
		// No pod is created with an ephemeral container, and a server without fileKeyRef finds a variable with no source.
		if len(trial.after.Spec.EphemeralContainers) == 0 && !strings.Contains(trial.field, "fileKeyRef") {
			pod := trial.after.DeepCopy()
			pod.Name, pod.UID = fmt.Sprint("walk-", i), ""
			trials[pod.Name], docs = trial, append(docs, compact(pod))
		}
	}
	admitted := dryRun(t, k, "ignore", docs)
	require.Len(t, admitted, len(trials))
	compared := 0
	for name, trial := range trials {
		sent, err := asJSON(trial.after.Spec)
		require.NoError(t, err)
		kept, err := asJSON(admitted[name].Spec)
		require.NoError(t, err)
		// A server drops the fields that are newer than it is, or behind a feature gate.
		if len(differences("spec", kept, sent)) == 0 {
			compared++
			assert.Empty(t, defaultingDiff(trial.after, admitted[name]), "%s (-podspec.Default +API server)", trial.field)
		}
	}
	t.Logf("compared the defaults of %d of %d pods", compared, len(trials))
	assert.Greater(t, compared, len(trials)*3/4)
}

// fixtureDocs returns a fixture's objects as they are written, but for the two that every cluster has.
func fixtureDocs(t *testing.T, name string) (docs []string) {
	data, err := fixtureFiles.ReadFile("fixtures/" + name + ".yaml")
	require.NoError(t, err)
	all := bytes.Split(data, []byte("\n---\n"))
	for _, doc := range all[:len(all)-1] {
		text, err := yaml.YAMLToJSON(doc)
		require.NoError(t, err)
		if !bytes.Contains(text, []byte(`"metadata":{"name":"kubernetes"}`)) && !bytes.Contains(text, []byte(`"metadata":{"name":"kube-root-ca.crt"}`)) {
			docs = append(docs, string(text))
		}
	}
	return docs
}

// dryRun has the API server admit the objects without storing them, and returns the pods by name.
func dryRun(t *testing.T, k *servers.Kubernetes, validate string, docs []string) map[string]*v1.Pod {
	out, err := k.Kubectl(strings.Join(docs, "\n"), "create", "--dry-run=server", "--validate="+validate, "-o", "json", "-f", "-")
	require.NoError(t, err)
	pods := map[string]*v1.Pod{}
	for dec := json.NewDecoder(strings.NewReader(out)); dec.More(); {
		var raw json.RawMessage
		require.NoError(t, dec.Decode(&raw))
		var object struct{ Kind string }
		require.NoError(t, json.Unmarshal(raw, &object))
		if object.Kind == "Pod" {
			pod := new(v1.Pod)
			require.NoError(t, json.Unmarshal(raw, pod))
			pods[pod.Name] = pod
		}
	}
	return pods
}

// defaultingDiff compares the two defaultings, apart from what only the scheduler or a storage driver reads.
func defaultingDiff(raw, admitted *v1.Pod) string {
	ours := raw.DeepCopy()
	podspec.Default(ours)
	return cmp.Diff(ours.Spec, admitted.Spec, cmpopts.EquateEmpty(),
		cmpopts.IgnoreFields(v1.PodSpec{}, "Tolerations", "Priority", "PreemptionPolicy", "SchedulerName"),
		cmpopts.IgnoreFields(v1.VolumeSource{}, "AzureDisk", "Ephemeral", "ISCSI", "RBD", "ScaleIO"))
}
