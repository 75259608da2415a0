package podspec

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestPullPolicy(t *testing.T) {
	for image, always := range map[string]bool{
		"app": true, "app:latest": true, "r.example.com:5000/app": true, "app:latest@sha256:00": true,
		"app:1": false, "app@sha256:00": false, "r.example.com:5000/app:1": false,
	} {
		assert.Equal(t, always, PullPolicy(image) == v1.PullAlways, image)
	}
}

func TestDefault(t *testing.T) {
	var pod, want v1.Pod
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
hostNetwork: true
serviceAccount: old
resources: {limits: {cpu: 2, memory: 1Gi}}
volumes: [{name: v}]
containers:
- {name: a, image: app, ports: [{containerPort: 80}], resources: {limits: {cpu: 100u}}, readinessProbe: {httpGet: {port: 80}}}
`), &pod.Spec))
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
hostNetwork: true
serviceAccount: old
serviceAccountName: old
restartPolicy: Always
dnsPolicy: ClusterFirst
enableServiceLinks: true
securityContext: {}
terminationGracePeriodSeconds: 30
resources: {limits: {cpu: 2, memory: 1Gi}, requests: {cpu: 1m, memory: 1Gi}}
volumes: [{name: v, emptyDir: {}}]
containers:
- name: a
  image: app
  imagePullPolicy: Always
  terminationMessagePath: /dev/termination-log
  terminationMessagePolicy: File
  ports: [{containerPort: 80, hostPort: 80, protocol: TCP}]
  resources: {limits: {cpu: 1m}, requests: {cpu: 1m}}
  readinessProbe: {httpGet: {port: 80, path: /, scheme: HTTP}, timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3}
`), &want.Spec))
	wantText, err := yaml.Marshal(want)
	require.NoError(t, err)
	for range 2 {
		Default(&pod)
		got, err := yaml.Marshal(pod)
		require.NoError(t, err)
		assert.Equal(t, string(wantText), string(got))
	}
}
