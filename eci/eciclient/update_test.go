package eciclient_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/eci/ecitest"
	"github.com/podbridge/podbridge/plan"
)

// withSpec gives a pod the members of a YAML object as its spec.
func withSpec(t *testing.T, members string) func(*v1.Pod, *plan.Options) {
	return func(pod *v1.Pod, opts *plan.Options) {
		pod.Spec = v1.PodSpec{}
		require.NoError(t, yaml.UnmarshalStrict([]byte("{"+members+"}"), &pod.Spec))
		opts.Sources.Secrets = append(opts.Sources.Secrets, &v1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: "pull"}, Type: v1.SecretTypeDockercfg,
			StringData: map[string]string{v1.DockerConfigKey: `{"*.example.com": {"username": "robot", "password": "hunter2"}}`},
		})
	}
}

func TestANewImageChangesNothingElse(t *testing.T) {
	const spec = `imagePullSecrets: [{name: pull}], volumes: [{name: v}], securityContext: {runAsUser: 5}, containers: [
		{name: app, image: 'a.example.com/app:1', resources: {limits: {cpu: 300m}}, volumeMounts: [{name: v, mountPath: /v}],
			lifecycle: {postStart: {httpGet: {port: 80, httpHeaders: [{name: A, value: b}]}}}},
		{name: other, image: 'other:1', env: [{name: A, value: b}]}]`
	server := ecitest.New(ecitest.Options{AutoRun: true})
	client := connect(t, server)
	id := start(t, client, "web", withSpec(t, spec)).Identity
	before, err := server.Group("uid-web")
	require.NoError(t, err)

	for range 2 {
		require.NoError(t, client.Update(t.Context(), planOf(t, "web", withSpec(t, strings.Replace(spec, "app:1", "app:2", 1)))))
	}
	assert.Equal(t, 1, server.Calls("UpdateContainerGroup"))
	after, err := server.Group("uid-web")
	require.NoError(t, err)
	before.Params["Container.1.Image"] = "a.example.com/app:2"
	maps.DeleteFunc(before.Params, func(_, value string) bool { return value == v1.TerminationMessagePathDefault })
	assert.Equal(t, before.Params, after.Params)

	w, err := client.Get(t.Context(), id)
	require.NoError(t, err)
	app, other := w.Observation.Containers[0], w.Observation.Containers[1]
	assert.Equal(t, podbridge.DutyImages, w.Duties)
	assert.Equal(t, "a.example.com/app:2", app.Image)
	assert.Equal(t, []int32{1, 0}, []int32{app.Restarts, other.Restarts})
}

func TestAnUpdateThatMightLoseSomethingIsNotMade(t *testing.T) {
	// The update replaces each 111 with 222.
	const app = "containers: [{name: app, image: 'app:111', "
	for want, spec := range map[string]string{
		"its secret env":          app + "envFrom: [{secretRef: {name: db}}]}]",
		"lose privileged":         app + "securityContext: {privileged: true}}]",
		"lose runAsGroup":         app + "securityContext: {runAsGroup: 1}}]",
		"lose runAsNonRoot":       app + "securityContext: {runAsNonRoot: true}}]",
		"termination message":     app + "terminationMessagePath: /why}]",
		"also be resized":         app + "resources: {limits: {memory: 111Mi}}}]",
		`"other" would restart`:   app + "}, {name: other, image: o, env: [{name: A, value: a111}]}]",
		"login to r222.example.c": "imagePullSecrets: [{name: pull}], containers: [{name: app, image: r111.example.com/app}]",
		`init container "init"`:   "initContainers: [{name: init, image: 'init:111'}], containers: [{name: app, image: app}]",
	} {
		server := ecitest.New(ecitest.Options{})
		client := connect(t, server)
		start(t, client, "web", withSpec(t, spec))
		err := client.Update(t.Context(), planOf(t, "web", withSpec(t, strings.ReplaceAll(spec, "111", "222"))))
		assert.Equal(t, podbridge.ErrUnsupported, podbridge.KindOf(err), want)
		assert.ErrorContains(t, err, want)
		assert.Zero(t, server.Calls("UpdateContainerGroup"), want)
	}
}

func TestARunningPodIsNotRefusedItsNewImage(t *testing.T) {
	const spec = `volumes: [{name: s, secret: {secretName: db}}, {name: d, flexVolume: {driver: alicloud/disk, options: {volumeId: d-1}}}],
		containers: [{name: app, image: 'app:1', command: [app], securityContext: {capabilities: {drop: [ALL]}},
			volumeMounts: [{name: s, mountPath: /s}, {name: d, mountPath: /d}]}]`
	server := ecitest.New(ecitest.Options{AutoRun: true})
	start(t, connect(t, server, func(c *eciclient.Config) { c.Translate.InlineVolumes = true }), "web", withSpec(t, spec),
		func(_ *v1.Pod, o *plan.Options) {
			o.Policy.Allow = []string{"SecretExposed", podbridge.AllowRestricted}
		})
	before, err := server.Group("uid-web")
	require.NoError(t, err)

	stricter := connect(t, server, func(c *eciclient.Config) { c.Translate.LauncherImage = "example.com/launcher:1" })
	require.NoError(t, stricter.Update(t.Context(), planOf(t, "web", withSpec(t, strings.Replace(spec, "app:1", "app:2", 1)), stamped("ours"))))
	after, err := server.Group("uid-web")
	require.NoError(t, err)
	before.Params["Container.1.Image"] = "app:2"
	delete(before.Params, "Container.1.TerminationMessagePath")
	assert.Equal(t, before.Params, after.Params)
}
