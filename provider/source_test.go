package provider_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

const password = "correct-horse-battery"

func login() *v1.Secret {
	return &v1.Secret{ObjectMeta: meta("team", "login"), Data: map[string][]byte{"PASSWORD": []byte(password)}}
}

func meta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// lateSource fails to give its Secret until it has arrived.
type lateSource struct {
	provider.Source
	err     error
	arrived atomic.Bool
	tokens  atomic.Int64
}

func (s *lateSource) Secret(context.Context, string, string) (*v1.Secret, error) {
	if !s.arrived.Load() {
		return nil, s.err
	}
	return login(), nil
}

func (s *lateSource) Token(_ context.Context, pod *v1.Pod, _ plan.Token) (string, error) {
	s.tokens.Add(1)
	return "token of " + string(pod.UID), nil
}

func withVolume(name string, source v1.VolumeSource) func(*v1.Pod) {
	return func(pod *v1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: name, VolumeSource: source})
		c := &pod.Spec.Containers[0]
		c.VolumeMounts = append(c.VolumeMounts, v1.VolumeMount{Name: name, MountPath: "/" + name})
	}
}

var withToken = withVolume("token", v1.VolumeSource{Projected: &v1.ProjectedVolumeSource{Sources: []v1.VolumeProjection{
	{ServiceAccountToken: &v1.ServiceAccountTokenProjection{Audience: "vault", Path: "token"}},
}}})

func envOf(p *plan.Plan) map[string]string {
	env := map[string]string{}
	for _, v := range p.Containers[0].Env {
		env[v.Name] = v.Value.Reveal()
	}
	return env
}

func TestPodStartsWhenItsSecretArrives(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		src := &lateSource{Source: provider.StaticSource(plan.Sources{}), err: apierrors.NewNotFound(v1.Resource("secrets"), "login")}
		r.cfg.Source = src
		r.start()
		r.create(newPod("a", withSecret, withToken))
		pass(2 * startTimeout)
		r.is("a", v1.PodPending, provider.ReasonMissingReference)
		waiting := r.status("a").ContainerStatuses[0].State.Waiting
		assert.Equal(t, "CreateContainerConfigError", waiting.Reason)
		assert.Contains(t, waiting.Message, `"login"`)
		assert.Equal(t, []string{"Get"}, r.fake.takeCalls("List"), "waiting costs the back end nothing")

		src.arrived.Store(true)
		pass(poll)
		r.is("a", v1.PodRunning, "")
		p := r.fake.plan("a")
		assert.Equal(t, password, envOf(p)["PASSWORD"])
		assert.Equal(t, "token of a", p.Containers[0].Mounts[0].Files()[0].Content.Reveal())
		assert.EqualValues(t, 1, src.tokens.Load(), "no token is requested while the pod waits")
		assert.Equal(t, []string{provider.ReasonMissingReference}, r.takeReasons())
	})
}

func TestOnlyNotFoundIsForgivenForAnOptionalSecret(t *testing.T) {
	optional := func(pod *v1.Pod) { pod.Spec.Containers[0].EnvFrom[0].SecretRef.Optional = ptr.To(true) }
	bubble(t, func(t *testing.T, r *rig) {
		r.start()
		r.create(newPod("absent", withSecret, optional))
		r.is("absent", v1.PodRunning, "")

		r.cfg.Source = &lateSource{Source: provider.StaticSource(plan.Sources{}), err: errors.New("forbidden")}
		r.start()
		r.create(newPod("unreadable", withSecret, optional))
		pass(time.Minute)
		r.is("unreadable", v1.PodPending, provider.ReasonMissingReference)
		assert.Equal(t, `reading Secret "login": forbidden`, r.status("unreadable").Message)
	})
}

func TestEverythingThatAPodNeedsIsFetched(t *testing.T) {
	service := func(namespace, name, ip string) *v1.Service {
		return &v1.Service{ObjectMeta: meta(namespace, name), Spec: v1.ServiceSpec{ClusterIP: ip, Ports: []v1.ServicePort{{Port: 443}}}}
	}
	bubble(t, func(t *testing.T, r *rig) {
		r.cfg.Source = provider.StaticSource(plan.Sources{
			ConfigMaps: []*v1.ConfigMap{
				{ObjectMeta: meta("other", "settings"), Data: map[string]string{"file": "theirs"}},
				{ObjectMeta: meta("", "settings"), Data: map[string]string{"file": "ours"}},
			},
			Services: []*v1.Service{service("default", "kubernetes", "10.0.0.1"), service("team", "db", "10.0.0.2"), service("other", "web", "10.0.0.3")},
			Claims: []*v1.PersistentVolumeClaim{{
				ObjectMeta: meta("team", "data"), Spec: v1.PersistentVolumeClaimSpec{VolumeName: "pv"},
				Status: v1.PersistentVolumeClaimStatus{Phase: v1.ClaimBound},
			}},
			Volumes: []*v1.PersistentVolume{{ObjectMeta: meta("", "pv"), Spec: v1.PersistentVolumeSpec{
				PersistentVolumeSource: v1.PersistentVolumeSource{NFS: &v1.NFSVolumeSource{Server: "nfs.example.com", Path: "/data"}},
			}}},
			Tokens: map[string]string{"vault": "s3cret"},
		})
		r.start()
		r.create(newPod("a",
			withVolume("settings", v1.VolumeSource{ConfigMap: &v1.ConfigMapVolumeSource{LocalObjectReference: v1.LocalObjectReference{Name: "settings"}}}),
			withVolume("data", v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}),
			withToken))
		r.is("a", v1.PodRunning, "")

		p := r.fake.plan("a")
		require.Len(t, p.Volumes, 3)
		assert.Equal(t, "ours", p.Volumes[0].Files.List[0].Content.Reveal())
		assert.Equal(t, "pv", p.Volumes[1].Claim.Volume.Name)
		assert.Equal(t, "s3cret", p.Volumes[2].Files.List[0].Content.Reveal())
		env := envOf(p)
		assert.Equal(t, "10.0.0.1", env["KUBERNETES_SERVICE_HOST"])
		assert.Equal(t, "10.0.0.2", env["DB_SERVICE_HOST"])
		assert.NotContains(t, env, "WEB_SERVICE_HOST")
	})
}

func TestResolvedEnvIsNotExpandedAgain(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.cfg.EnvResolved = true
		r.start()
		r.create(newPod("a", func(pod *v1.Pod) { pod.Spec.Containers[0].Env = []v1.EnvVar{{Name: "A", Value: "pa$$word"}} }))
		assert.Equal(t, "pa$$word", envOf(r.fake.plan("a"))["A"])
	})
}

func TestAStaticSourcePrintsNoSecret(t *testing.T) {
	source := provider.StaticSource(plan.Sources{Tokens: map[string]string{"": password}})
	for _, verb := range []string{"%v", "%+v", "%#v", "%s"} {
		assert.NotContains(t, fmt.Sprintf(verb, provider.Config{Source: source}), password, verb)
		assert.NotContains(t, fmt.Sprintf(verb, source), password, verb)
	}
}
