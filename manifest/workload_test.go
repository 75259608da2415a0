package manifest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const template = `{metadata: {name: unused, namespace: unused, labels: {app: a}, annotations: {note: b}},
  spec: {containers: [{name: c, image: i}]}}`

func object(apiVersion, kind, rest string) string {
	return "{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: db, namespace: shop, labels: {own: x}}, " + rest + "}"
}

func TestTemplates(t *testing.T) {
	plain := map[string]string{"app": "a"}
	ofJob := map[string]string{"app": "a", "job-name": "db", "batch.kubernetes.io/job-name": "db"}
	for _, tc := range []struct {
		apiVersion, kind, spec string
		labels                 map[string]string
	}{
		{"v1", "ReplicationController", "{template: " + template + "}", plain},
		{"apps/v1", "Deployment", "{replicas: 0, template: " + template + "}", plain},
		{"apps/v1", "ReplicaSet", "{template: " + template + "}", plain},
		{"apps/v1", "DaemonSet", "{template: " + template + "}", plain},
		{"batch/v1", "Job", "{template: " + template + "}", ofJob},
		{"batch/v1", "Job", "{manualSelector: true, template: " + template + "}", plain},
		{"batch/v1", "CronJob", "{jobTemplate: {spec: {template: " + template + "}}}", ofJob},
	} {
		t.Run(tc.kind, func(t *testing.T) {
			got := parseOne(t, object(tc.apiVersion, tc.kind, "spec: "+tc.spec))
			assert.Equal(t, tc.kind, got.Kind)
			assert.Equal(t, "shop/db", got.Pod.Namespace+"/"+got.Pod.Name)
			assert.Equal(t, tc.labels, got.Pod.Labels)
			assert.Equal(t, map[string]string{"note": "b"}, got.Pod.Annotations)
			assert.Equal(t, "i", got.Pod.Spec.Containers[0].Image)
		})
	}
}

const mounting = "{name: c, image: i, volumeMounts: [{name: data, mountPath: /d}, {name: logs, mountPath: /l}]}"

var statefulSet = object("apps/v1", "StatefulSet", `spec: {
  serviceName: peers, ordinals: {start: 3}, selector: {matchLabels: {app: a}},
  template: {spec: {hostname: unused, containers: [`+mounting+`], volumes: [{name: logs}, {name: tmp}]}},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: fast}}, {metadata: {name: logs}}]}`)

func TestStatefulSet(t *testing.T) {
	got := parseOne(t, statefulSet)
	want := parseOne(t, `
apiVersion: v1
kind: Pod
metadata:
  name: db-3
  namespace: shop
  labels: {statefulset.kubernetes.io/pod-name: db-3, apps.kubernetes.io/pod-index: "3"}
spec:
  hostname: db-3
  subdomain: peers
  containers: [`+mounting+`]
  volumes:
  - {name: logs, persistentVolumeClaim: {claimName: logs-db-3}}
  - {name: tmp}
  - {name: data, persistentVolumeClaim: {claimName: data-db-3}}
`)
	assert.Equal(t, want.Pod, got.Pod)
	require.Len(t, got.Sources.Claims, 2)
	data := got.Sources.Claims[0]
	assert.Equal(t, "shop/data-db-3", data.Namespace+"/"+data.Name)
	assert.Equal(t, map[string]string{"app": "a"}, data.Labels)
	assert.Equal(t, "fast", *data.Spec.StorageClassName)
}

func TestWhatAStatefulSetAddsIsLocatedAtItsSource(t *testing.T) {
	pod := parseOne(t, statefulSet)
	for field, line := range map[string]int{
		"spec.hostname": 1, "spec.subdomain": 2, "spec.volumes[1].emptyDir": 3,
		"spec.volumes[0].persistentVolumeClaim": 4, "spec.volumes[2].persistentVolumeClaim": 4,
	} {
		assert.Equal(t, line, pod.Locate(field).Line, field)
	}
}

func TestStatefulSetKeepsAClaimThatExists(t *testing.T) {
	got := parseOne(t, docs(statefulSet,
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-3, namespace: shop}, spec: {volumeName: old}}"))
	require.Len(t, got.Sources.Claims, 2)
	assert.Equal(t, "old", got.Sources.Claims[0].Spec.VolumeName)
}

func TestIndexedJob(t *testing.T) {
	pod := parseOne(t, object("batch/v1", "Job", `spec: {completionMode: Indexed, template: {spec: {
  initContainers: [{name: own, env: [{name: JOB_COMPLETION_INDEX, value: mine}]}], containers: [{name: c}]}}}`)).Pod
	const index = "batch.kubernetes.io/job-completion-index"
	assert.Equal(t, "db-0", pod.Name)
	assert.Equal(t, "db-0", pod.Spec.Hostname)
	assert.Equal(t, "db", pod.Labels["job-name"])
	assert.Equal(t, "0", pod.Labels[index])
	assert.Equal(t, "0", pod.Annotations[index])
	assert.Len(t, pod.Spec.InitContainers[0].Env, 1)
	require.Len(t, pod.Spec.Containers[0].Env, 1)
	assert.Equal(t, "metadata.labels['"+index+"']", pod.Spec.Containers[0].Env[0].ValueFrom.FieldRef.FieldPath)
}

func TestAWorkloadsOwnMistakeIsLocated(t *testing.T) {
	got := parseOne(t, object("apps/v1", "Deployment", "spec: {\nselector: {matchLabels: {app: b}},\ntemplate: "+template+"}"))
	require.Len(t, got.Findings, 1)
	assert.Equal(t, "Deployment.spec.selector", got.Findings[0].Field)
	assert.Equal(t, 2, got.Locate(got.Findings[0].Field).Line)
}

func TestTheMistakesOfOneObjectAreBounded(t *testing.T) {
	ports := strings.Repeat("{name: Web},", 1000)
	assert.Len(t, parseOne(t, object("v1", "Pod", "spec: {containers: [{ports: ["+ports+"]}]}")).Findings, 100)
}

func TestWhatAClusterAddsIsNoMistake(t *testing.T) {
	for _, pod := range parse(t, docs(
		"{apiVersion: v1, kind: Pod, metadata: {name: a, uid: u}, spec: {containers: [{name: a}], ephemeralContainers: [{name: b}]}}",
		`{apiVersion: batch/v1, kind: Job, metadata: {name: a, uid: u}, spec: {selector: {matchLabels: {batch.kubernetes.io/controller-uid: u}},
  template: {spec: {restartPolicy: Never, containers: [{name: a}]}}}}`)) {
		assert.Empty(t, pod.Findings, pod.Kind)
	}
}

func TestGenerateName(t *testing.T) {
	got := parseOne(t, "{apiVersion: v1, kind: Pod, metadata: {generateName: run-}, spec: {containers: [{name: c}]}}")
	assert.Equal(t, "run-xxxxx", got.Pod.Name)
}

func TestLocate(t *testing.T) {
	got := parseOne(t, `apiVersion: batch/v1
kind: CronJob
metadata: {name: a}
spec:
  jobTemplate:
    spec:
      template:
        metadata:
          annotations:
            example.com/a: b
        spec:
          containers:
          - name: a
          - name: b
            resources:
              limits:
                memory: 1Gi
`)
	for field, line := range map[string]int{
		"metadata.annotations[example.com/a]":         10,
		"spec.containers[1]":                          14,
		"spec.containers[1].resources.limits[memory]": 17,
		"spec.containers[1].resources.limits.memory":  17,
		"spec.containers[1].resources.requests[cpu]":  15,
		"spec.containers[2].image":                    12,
		"spec.dnsPolicy":                              11,
		"[":                                           8,
	} {
		assert.Equal(t, line, got.Locate(field).Line, field)
	}
}
