package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/newer"
	"github.com/podbridge/podbridge/plan"
)

func parse[T any](t testing.TB, text string) *T {
	t.Helper()
	value := new(T)
	decode(t, text, value)
	return value
}

// decode sets the fields that the YAML has. It skips the test if k8s.io/api is too old for them.
func decode(t testing.TB, text string, into any) {
	t.Helper()
	err := yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "\t", "  ")), into)
	if err != nil && !newer.Complete() && strings.Contains(err.Error(), "unknown field") {
		t.Skip(err)
	}
	require.NoError(t, err)
}

// podOf returns the pod team/web with the given spec.
func podOf(t testing.TB, spec string) *v1.Pod {
	t.Helper()
	return &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "web"}, Spec: *parse[v1.PodSpec](t, spec)}
}

// podWith returns a pod whose one container has the given fields, as YAML in flow style,
// and whose spec has the others.
func podWith(t testing.TB, container string, spec ...string) *v1.Pod {
	t.Helper()
	return podOf(t, "{"+strings.Join(append(spec, "containers: [{name: app, image: app:1, "+container+"}]"), ", ")+"}")
}

// objects are the ConfigMap conf and the Secret keys, on a node with an API server.
func objects() plan.Options {
	return plan.Options{
		Node: plan.Node{APIServer: "192.0.2.1:6443", ClusterDNS: []string{"192.0.2.10"}},
		Sources: plan.Sources{
			ConfigMaps: []*v1.ConfigMap{{
				ObjectMeta: metav1.ObjectMeta{Name: "conf"},
				Data:       map[string]string{"a": "from-conf", "b": "$(a) {{ID}}"},
				BinaryData: map[string][]byte{"bin": {0, 0xff}},
			}},
			Secrets: []*v1.Secret{{
				ObjectMeta: metav1.ObjectMeta{Name: "keys"},
				Data:       map[string][]byte{"a": []byte("hunter2-a"), "c": []byte("replaced")},
				StringData: map[string]string{"c": "hunter2-c"},
			}},
		},
	}
}

func mustPlan(t testing.TB, pod *v1.Pod, opts plan.Options) *plan.Plan {
	t.Helper()
	p, err := plan.New(pod, opts)
	require.NoError(t, err)
	return p
}

// brief returns "field severity code" for each finding of the scope.
func brief(findings []podbridge.Finding, scope podbridge.Scope) (lines []string) {
	for _, f := range findings {
		if f.Scope == scope {
			lines = append(lines, f.Field+" "+string(f.Severity)+" "+string(f.Code))
		}
	}
	return lines
}

// refusals returns "field code" for each finding that makes New fail.
func refusals(t testing.TB, pod *v1.Pod, opts plan.Options) (lines []string) {
	t.Helper()
	p, err := plan.New(pod, opts)
	require.Nil(t, p)
	var e *podbridge.Error
	require.ErrorAs(t, err, &e)
	for _, f := range e.Findings {
		if f.Refuses() {
			lines = append(lines, f.Field+" "+string(f.Code))
		}
	}
	return lines
}

// leftOver returns the findings of an adapter that runs the containers' images, and takes
// what more takes.
func leftOver(p *plan.Plan, more func(*plan.Tracker)) []podbridge.Finding {
	t := p.Track()
	for _, c := range p.AllContainers() {
		t.Done(c.Field, c.Image.Field)
	}
	if more != nil {
		more(t)
	}
	findings, _ := t.Finish() // The findings say whether the pod is refused.
	return findings
}

// envOf returns a container's variables as they print, without the service links.
func envOf(c *plan.Container, show func(plan.Text) string) map[string]string {
	env := map[string]string{}
	for _, v := range c.Env {
		if !v.Field.IsNodeScope() {
			env[v.Name] = show(v.Value)
		}
	}
	return env
}

func revealed(texts []plan.Text) (words []string) {
	for _, text := range texts {
		words = append(words, text.Reveal())
	}
	return words
}
