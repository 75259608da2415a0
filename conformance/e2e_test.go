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
	"github.com/podbridge/podbridge/internal/servers"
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
		admitted, err := dryRun(t, k, docs)
		require.NoError(t, err)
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

	t.Run("WalkPods", func(t *testing.T) {
		var docs []string
		pods := map[string]*v1.Pod{}
		for i, trial := range walkTrials() {
			pod := trial.after.DeepCopy()
			pod.Name, pod.UID = fmt.Sprint("walk-", i), ""
			if len(pod.Spec.EphemeralContainers) == 0 { // No pod is created with one.
				pods[pod.Name] = pod
				docs = append(docs, compact(pod))
			}
		}
		admitted, err := dryRun(t, k, docs)
		t.Log(len(admitted), len(pods), err)
		for i, trial := range walkTrials() {
			name := fmt.Sprint("walk-", i)
			if pod := admitted[name]; pod != nil {
				if d := defaultingDiff(pods[name], pod); d != "" {
					t.Log(trial.field)
					for l := range strings.Lines(d) {
						if l[0] == '+' || l[0] == '-' {
							t.Log("   ", strings.Join(strings.Fields(l), " "))
						}
					}
				}
			}
		}
	})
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
func dryRun(t *testing.T, k *servers.Kubernetes, docs []string) (map[string]*v1.Pod, error) {
	out, refusals := k.Kubectl(strings.Join(docs, "\n"), "create", "--dry-run=server", "--validate=strict", "-o", "json", "-f", "-")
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
	return pods, refusals
}

// defaultingDiff compares the two defaultings, apart from what only the scheduler reads.
func defaultingDiff(raw, admitted *v1.Pod) string {
	ours := raw.DeepCopy()
	podspec.Default(ours)
	return cmp.Diff(ours.Spec, admitted.Spec, cmpopts.EquateEmpty(),
		cmpopts.IgnoreFields(v1.PodSpec{}, "Tolerations", "Priority", "PreemptionPolicy", "SchedulerName"))
}
