package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/test/rig/property"
	"github.com/podbridge/podbridge/test/rig/servers"
)

var apiVersions = map[string]string{
	"Pod": "v1", "ReplicationController": "v1", "Job": "batch/v1", "CronJob": "batch/v1",
	"Deployment": "apps/v1", "ReplicaSet": "apps/v1", "DaemonSet": "apps/v1", "StatefulSet": "apps/v1",
}

type fields = map[string]any

// A change is a row of testdata/changes.txt.
type change struct{ where, wrong, keys string }

const nothingWrong = "ok"

func readChanges(t *testing.T) (changes []change) {
	text, err := os.ReadFile("testdata/changes.txt")
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		if columns := strings.SplitN(line, " ", 3); len(columns) == 3 && columns[0] != "#" {
			changes = append(changes, change{columns[0], columns[1], columns[2]})
		}
	}
	return changes
}

// A sample is a valid object of a kind, with changes.
type sample struct {
	kind, name string
	changes    []change
}

func (c change) alone() sample {
	if apiVersions[c.where] != "" {
		return sample{c.where, "a", []change{c}}
	}
	return sample{"Pod", "a", []change{c}}
}

func (s sample) json(t *testing.T) []byte {
	labels := fields{"app": "a"}
	container, init, volume := fields{"name": "app", "image": "app:1"}, fields{"name": "init", "image": "app:1"}, fields{"name": "extra"}
	metadata := fields{"labels": labels}
	pod := fields{"containers": []any{container}, "initContainers": []any{init}, "volumes": []any{fields{"name": "data"}, volume}}
	template := fields{"metadata": metadata, "spec": pod}
	spec := fields{"selector": fields{"matchLabels": labels}, "template": template}
	object := fields{"apiVersion": apiVersions[s.kind], "kind": s.kind, "metadata": fields{"name": s.name}}
	switch s.kind {
	case "Pod":
		metadata["name"], object["metadata"], spec = s.name, metadata, pod
	case "ReplicationController":
		spec["selector"] = labels
	case "Job":
		pod["restartPolicy"], spec = "Never", fields{"template": template}
	case "CronJob":
		pod["restartPolicy"], spec = "Never", fields{"schedule": "@daily", "jobTemplate": fields{"spec": fields{"template": template}}}
	}
	object["spec"] = spec
	places := map[string]fields{"container": container, "init": init, "volume": volume, "metadata": metadata, "pod": pod, s.kind: spec}
	for _, c := range s.changes {
		var keys fields
		require.NoError(t, yaml.Unmarshal([]byte(c.keys), &keys), c.keys)
		maps.Copy(places[c.where], keys)
	}
	text, err := json.Marshal(object)
	require.NoError(t, err)
	return text
}

// wrongFields returns the fields that check finds to be wrong on any node.
func wrongFields(t *testing.T, object []byte) (wrong []string) {
	got := invoke(string(object), "check", "--to=docker", "-ojson", "-")
	var records []record
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &records), "%s\n%s", object, got.stderr)
	require.Len(t, records, 1)
	for _, f := range records[0].Findings {
		if f.Code == podbridge.CodeInvalid || f.Code == podbridge.CodePathEscape {
			assert.Equal(t, exitRefused, got.code)
			wrong = append(wrong, f.Field)
		}
	}
	return wrong
}

func TestAMistakeIsFoundAtItsField(t *testing.T) {
	for _, c := range readChanges(t) {
		wrong := wrongFields(t, c.alone().json(t))
		if c.wrong == nothingWrong {
			assert.Empty(t, wrong, c.keys)
		} else {
			assert.True(t, slices.ContainsFunc(wrong, func(field string) bool { return strings.HasSuffix(field, c.wrong) }), "%v for %s", wrong, c.keys)
		}
	}
}

// samples mixes changes that are right alone, and may be wrong together, with at most one mistake.
func samples(changes []change) *rapid.Generator[sample] {
	return rapid.Custom(func(t *rapid.T) sample {
		s := sample{
			kind: rapid.SampledFrom(slices.Sorted(maps.Keys(apiVersions))).Draw(t, "kind"),
			name: rapid.SampledFrom([]string{"a", "a-1", "b", "c", "a.b", strings.Repeat("a", 52), strings.Repeat("a", 53), strings.Repeat("a", 64)}).Draw(t, "name"),
		}
		var right, wrong []change
		for _, c := range changes {
			switch {
			case apiVersions[c.where] != "" && c.where != s.kind:
			case c.wrong == nothingWrong:
				right = append(right, c)
			default:
				wrong = append(wrong, c)
			}
		}
		s.changes = rapid.SliceOfN(rapid.SampledFrom(rapid.Permutation(right).Draw(t, "right")), 0, 5).Draw(t, "changes")
		if rapid.Bool().Draw(t, "mistaken") {
			s.changes = append(s.changes, rapid.Permutation(wrong).Draw(t, "wrong")[0])
		}
		return s
	})
}

func TestE2ECheckAgreesWithAnAPIServer(t *testing.T) {
	cluster := servers.StartKubernetes(t)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(cluster.CA))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	t.Cleanup(client.CloseIdleConnections)

	dryRun := func(kind string, object []byte) (admitted bool, answer []byte) {
		group := "/apis/"
		if apiVersions[kind] == "v1" {
			group = "/api/"
		}
		url := cluster.URL + group + apiVersions[kind] + "/namespaces/default/" + strings.ToLower(kind) + "s?dryRun=All&fieldValidation=Strict"
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, bytes.NewReader(object))
		require.NoError(t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + cluster.Token}, "Content-Type": {"application/json"}}
		response, err := client.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		answer, err = io.ReadAll(response.Body)
		require.NoError(t, err)
		// An admission controller that looks a bad name up answers before validation does.
		require.Contains(t, []int{http.StatusCreated, http.StatusUnprocessableEntity, http.StatusForbidden}, response.StatusCode, "%s\n%s", object, answer)
		return response.StatusCode == http.StatusCreated, answer
	}
	verdicts := map[bool]int{}
	compare := func(s sample) {
		object := s.json(t)
		admitted, answer := dryRun(s.kind, object)
		if admitted && s.kind != "Pod" { // A workload is of no use if each of its pods is rejected.
			pods, err := manifest.Parse("sample.json", object)
			require.NoError(t, err)
			pod, err := json.Marshal(pods[0].Pod)
			require.NoError(t, err)
			admitted, answer = dryRun("Pod", pod)
		}
		wrong := wrongFields(t, object)
		verdicts[admitted]++
		assert.Equal(t, admitted, len(wrong) == 0, "%s\ncheck finds wrong: %v\nthe API server: %.400s", object, wrong, answer)
	}
	changes := readChanges(t)
	for _, c := range changes {
		compare(c.alone())
	}
	clear(verdicts)
	const n = 3000
	property.Check(t, n, samples(changes), compare)
	assert.Greater(t, min(verdicts[true], verdicts[false]), property.Runs(n)/5, "both verdicts are common: %v", verdicts)
}
