package manifest_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// custom is an object of a kind that no one knows. The text starts on line 4.
func custom(text string) string {
	return "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: it, namespace: shop}\n" + text
}

func TestPodTemplatesAreFoundByTheirShape(t *testing.T) {
	const spec = "{containers: [{name: c, image: app}]}"
	for name, tc := range map[string]struct {
		text           string
		pods, warnings []string
	}{
		"a template":      {text: "spec: {template: {spec: " + spec + "}}", pods: []string{"Thing shop/it:4"}},
		"a bare spec":     {text: "spec:\n  podSpec: " + spec, pods: []string{"Thing shop/it:5"}},
		"the object's":    {text: "spec: " + spec, pods: []string{"Thing shop/it:4"}},
		"in lists":        {text: "spec:\n  groups:\n  - t: {spec: " + spec + "}\n  - [" + spec + "]", pods: []string{"Thing shop/it-1:6", "Thing shop/it-2:7"}},
		"a whole object":  {text: "objects:\n- {apiVersion: v1, kind: Pod, metadata: {name: '${NAME}'}, spec: " + spec + "}", pods: []string{"Pod default/pod:5"}},
		"without a name":  {text: "spec: {template: {spec: {containers: [{image: app}]}}}", pods: []string{"Thing shop/it:4"}},
		"a status":        {text: "status: {template: {spec: " + spec + "}}"},
		"a schema":        {text: "spec: {properties: {containers: {items: {properties: {image: {type: string}}}}}}"},
		"names of things": {text: "spec: {containers: [a, b]}"},
		"a field of its own": {
			text: "spec: {template: {spec: {containers: [{image: app}],\n  timeoutSeconds: 3}}}", pods: []string{"Thing shop/it:4"},
			warnings: []string{"f.yaml:5: spec.timeoutSeconds: not checked: a pod has no such field, so it is taken to be the Thing's own"},
		},
		"a volume that is added": {
			text: "spec: {template: {spec: {containers: [{image: app, volumeMounts: [{name: data, mountPath: /d}]}]}}}", pods: []string{"Thing shop/it:4"},
			warnings: []string{`f.yaml:4: the pod template has no volume "data", so it is taken to be a claim that the Thing adds`},
		},
		"steps": {
			text: "spec:\n  steps:\n  - {image: a}\n  - {script: {image: b}}",
			warnings: []string{
				"f.yaml:6: not checked: this Thing has a container outside a pod template",
				"f.yaml:7: not checked: this Thing has a container outside a pod template",
			},
		},
		"extra containers": {
			text:     "spec: {replicas: 2, containers: [{name: c, image: app}]}",
			warnings: []string{"f.yaml:4: not checked: this Thing has containers outside a pod template"},
		},
		"no image": {
			text:     "spec: {template: {spec: {containers: [{name: c}]}}}",
			warnings: []string{"f.yaml:4: not checked: this Thing has a container without an image"},
		},
		"a placeholder for an image": {
			text:     "spec: {template: {spec: {containers: [{name: c, image: '{{inputs.image}}'}]}}}",
			pods:     []string{"Thing shop/it:4"},
			warnings: []string{"f.yaml:4: an image is a placeholder, so placeholder.invalid/image:1 stands in for it"},
		},
		"a pattern": {
			text:     "spec: {pattern: {spec: {containers: [{image: '*:*'}]}}}",
			warnings: []string{"f.yaml:4: not checked: this Thing has a container whose image is no image's name"},
		},
		"a placeholder for a name": {
			text:     "spec: {template: {spec: {containers: [{image: app}],\n  serviceAccountName: $(params.account)}}}",
			warnings: []string{"f.yaml:4: not checked: this Thing has a pod template with a placeholder on line 5"},
		},
		"another type": {
			text:     "spec: {template: {spec: {containers: [{image: app, env: {A: hunter2}}]}}}",
			warnings: []string{"f.yaml:4: not checked: this Thing has containers that are no pod's, since spec.containers[0].env on line 4 must be a list, not a map"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inTree(t, map[string]string{"f.yaml": custom(tc.text)})
			pods, warnings := load(t, "f.yaml")
			var found []string
			for _, p := range pods {
				found = append(found, fmt.Sprintf("%s %s/%s:%d", p.Kind, p.Pod.Namespace, p.Pod.Name, p.Position.Line))
				assert.Empty(t, p.Findings)
			}
			assert.Equal(t, tc.pods, found)
			assert.Equal(t, tc.warnings, warnings)
		})
	}
}

func TestATemplateInACustomResourceIsAPodLikeAnyOther(t *testing.T) {
	got := parseOne(t, docs(custom(`spec:
  template:
    metadata:
      labels: {app: a}
    spec:
      containers:
      - image: app
        envFrom: [{configMapRef: {name: settings}}]
        ports: [{name: internal-metrics, containerPort: 80}]`), bare("ConfigMap", "shop", "settings")))
	assert.Equal(t, map[string]string{"app": "a"}, got.Pod.Labels)
	assert.Equal(t, 7, got.Locate("metadata.labels[app]").Line)
	assert.Len(t, got.Sources.ConfigMaps, 1)
	require.Len(t, got.Findings, 1)
	assert.Equal(t, 12, got.Locate(got.Findings[0].Field).Line)
}
