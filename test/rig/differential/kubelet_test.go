package differential

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/internal/jsontext"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/test/rig/lab"
)

// TestLabKubelet holds the recordings to a real kubelet. With PODBRIDGE_UPDATE=1 it writes them.
func TestLabKubelet(t *testing.T) {
	k := startKubelet(t, prepareLab(t))
	var node v1.Node
	require.NoError(t, k.call(http.MethodGet, "nodes/"+k.facts.Name, nil, &node))
	eachPod(t, func(t *testing.T, c conformance.Recording) {
		if _, isStory := stories[c.Name]; isStory {
			recordStory(t, k, c)
			return
		}
		got := observe(t, k, c, nil, 4*time.Second)
		// A memory limit that is not set reads as the node's memory.
		for _, view := range got.Containers {
			for name, value := range view.Env {
				if value == mebibytes(node.Status.Allocatable) {
					view.Env[name] = mebibytes(k.facts.Allocatable)
				}
			}
		}
		if os.Getenv("PODBRIDGE_UPDATE") != "1" {
			assert.Empty(t, differences(recorded(t, c.Name), got))
			return
		}
		write(t, "../../../conformance/recordings/"+got.Name+".json", got)
	})
}

func recordStory(t *testing.T, k *kubelet, c conformance.Recording) {
	statuses := follow(t, k, c, func(time.Duration) bool { return false })
	if os.Getenv("PODBRIDGE_UPDATE") == "1" {
		write(t, storyFile(c.Name), storyRecording{c.Pod, statuses})
	}
	step, all := storyDifferences(t, c.Name, statuses, nil)
	assert.Empty(t, all, "at step %d", step)
}

func write(t *testing.T, file string, recording any) {
	tree, err := jsontext.Tree(recording)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file, []byte(format(tree, "")+"\n"), 0o644))
}

// format writes JSON without nulls, and breaks only what is too long for a line.
func format(value any, indent string) string {
	const width = 160
	object, isObject := value.(map[string]any)
	list, isList := value.([]any)
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if object[name] != nil {
			parts = append(parts, asJSON(name)+": "+format(object[name], indent+"\t"))
		}
	}
	for _, item := range list {
		parts = append(parts, format(item, indent+"\t"))
	}
	text := strings.Join(parts, ", ")
	if len(text) > width {
		text = "\n\t" + indent + strings.Join(parts, ",\n\t"+indent) + "\n" + indent
	}
	switch {
	case isObject:
		return "{" + text + "}"
	case isList:
		return "[" + text + "]"
	}
	return asJSON(value)
}

func mebibytes(resources v1.ResourceList) string {
	return strconv.FormatInt((resources.Memory().Value()+1<<20-1)>>20, 10)
}

// kubelet is a real kubelet behind an API server.
type kubelet struct {
	*lab.Kubernetes
	client *http.Client
	facts  plan.Node
}

func startKubelet(t *testing.T, l *lab.Lab) *kubelet {
	k := &kubelet{Kubernetes: l.StartAPIServer(t), facts: conformance.Recording{}.Options().Node}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(k.CA))
	k.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	l.StartKubelet(t, k.Kubernetes, k.facts.Name, k.facts.IP)
	return k
}

// call sends body as JSON to a path below /api/v1. The answer goes into a *string as it is, and is otherwise decoded.
func (k *kubelet) call(method, path string, body, answer any) error {
	var text string
	if body != nil {
		text = asJSON(body)
	}
	req, err := http.NewRequest(method, k.URL+"/api/v1/"+path, strings.NewReader(text))
	if err != nil {
		return err
	}
	req.Header = http.Header{"Authorization": {"Bearer " + k.Token}, "Content-Type": {"application/json"}}
	resp, err := k.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s", method, path, data)
	}
	if raw, ok := answer.(*string); ok {
		*raw = string(data)
		return nil
	}
	return json.Unmarshal(data, answer)
}

func podPath(pod *v1.Pod) string { return "namespaces/" + pod.Namespace + "/pods/" + pod.Name }

func (k *kubelet) start(t *testing.T, c conformance.Recording, pod *v1.Pod) {
	create := func(resource string, object metav1.Object) {
		path := "namespaces/" + object.GetNamespace() + "/" + resource
		require.NoError(t, k.call(http.MethodPost, path, object, object))
		t.Cleanup(func() {
			path += "/" + object.GetName()
			assert.NoError(t, k.call(http.MethodDelete, path, nil, new(string)))
			assert.Eventually(t, func() bool { return k.call(http.MethodGet, path, nil, new(string)) != nil }, lab.Patience, 500*time.Millisecond)
		})
	}
	require.NoError(t, k.call(http.MethodPost, "namespaces", v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace}}, new(string)))
	create("serviceaccounts", &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: "default"}, AutomountServiceAccountToken: ptr.To(false)})
	for _, object := range copiesIn(pod.Namespace, c.ConfigMaps) {
		create("configmaps", object)
	}
	for _, object := range copiesIn(pod.Namespace, c.Secrets) {
		create("secrets", object)
	}
	for _, object := range copiesIn(pod.Namespace, c.Services) {
		create("services", object)
	}
	pod.UID = ""
	create("pods", pod)
}

func (k *kubelet) change(t *testing.T, namespace string, objects plan.Sources) {
	put := func(resource string, object metav1.Object) {
		path := "namespaces/" + namespace + "/" + resource
		if k.call(http.MethodGet, path+"/"+object.GetName(), nil, new(string)) == nil {
			require.NoError(t, k.call(http.MethodPut, path+"/"+object.GetName(), object, new(string)))
		} else {
			require.NoError(t, k.call(http.MethodPost, path, object, new(string)))
		}
	}
	for _, object := range copiesIn(namespace, objects.ConfigMaps) {
		put("configmaps", object)
	}
	for _, object := range copiesIn(namespace, objects.Secrets) {
		put("secrets", object)
	}
}

func (k *kubelet) get(t *testing.T, pod *v1.Pod) (*v1.Pod, bool) {
	var events v1.EventList
	require.NoError(t, k.call(http.MethodGet, "namespaces/"+pod.Namespace+"/events?fieldSelector=reason=FailedMount", nil, &events))
	now := new(v1.Pod)
	require.NoError(t, k.call(http.MethodGet, podPath(pod), nil, now))
	return now, settled(now, len(events.Items) > 0 && strings.Contains(events.Items[0].Message, "not found"))
}

func (k *kubelet) log(pod *v1.Pod, container string) (log string, err error) {
	err = k.call(http.MethodGet, podPath(pod)+"/log?container="+container, nil, &log)
	return log, err
}
