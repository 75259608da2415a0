package host

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/podbridge/podbridge/plan"
)

func startSource(t *testing.T, client *fake.Clientset) *Source {
	s, err := NewSource(client, "virtual", SourceConfig{})
	require.NoError(t, err)
	require.NoError(t, s.Start(t.Context()))
	return s
}

func secretWith(value string) *v1.Secret {
	return &v1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "key"}, Data: map[string][]byte{"k": []byte(value)}}
}

func TestSourceWatchesWhatUnfinishedPodsName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newCluster("v1.34.3")
		s, pods := startSource(t, client), client.CoreV1().Pods("default")
		require.NoError(t, client.Tracker().Add(secretWith("1")))
		asksTheServer := func() bool {
			synctest.Wait()
			client.ClearActions()
			secret, err := s.Secret(t.Context(), "default", "key")
			require.NoError(t, err)
			assert.Equal(t, "1", string(secret.Data["k"]))
			return len(client.Actions()) > 0
		}
		assert.True(t, asksTheServer())

		first, second := testPod("first"), testPod("second")
		for _, pod := range []*v1.Pod{first, second} {
			pod.Spec.ImagePullSecrets = []v1.LocalObjectReference{{Name: "key"}}
			require.NoError(t, client.Tracker().Add(pod))
		}
		assert.False(t, asksTheServer())
		require.NoError(t, pods.Delete(t.Context(), "first", metav1.DeleteOptions{}))
		assert.False(t, asksTheServer())
		second.Status.Phase = v1.PodSucceeded
		_, err := pods.UpdateStatus(t.Context(), second, metav1.UpdateOptions{})
		require.NoError(t, err)
		assert.True(t, asksTheServer())
	})
}

func TestSourceAnnouncesAChangeOnceItShowsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newCluster("v1.34.3")
		s, secrets := startSource(t, client), client.CoreV1().Secrets("default")
		seen := make(chan string, 10)
		stop := s.Watch("Secret", "default", "key", func() {
			if secret, err := s.Secret(t.Context(), "default", "key"); apierrors.IsNotFound(err) {
				seen <- "absent"
			} else {
				seen <- string(secret.Data["k"])
			}
		})
		assert.Equal(t, "absent", <-seen)
		synctest.Wait()
		_, err := secrets.Create(t.Context(), secretWith("1"), metav1.CreateOptions{})
		require.NoError(t, err)
		assert.Equal(t, "1", <-seen)
		_, err = secrets.Update(t.Context(), secretWith("2"), metav1.UpdateOptions{})
		require.NoError(t, err)
		assert.Equal(t, "2", <-seen)
		require.NoError(t, secrets.Delete(t.Context(), "key", metav1.DeleteOptions{}))
		assert.Equal(t, "absent", <-seen)

		stop()
		require.NoError(t, client.Tracker().Add(secretWith("3")))
		synctest.Wait()
		assert.Empty(t, seen)
	})
}

func TestSourceCatchesUpAfterAWatchHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, deaf := newCluster("v1.34.3"), make(chan *watch.FakeWatcher, 3)
		client.PrependWatchReactor("secrets", func(k8stesting.Action) (bool, watch.Interface, error) {
			w := watch.NewFake()
			deaf <- w
			return true, w, nil
		})
		s := startSource(t, client)
		s.Watch("Secret", "default", "key", func() {})
		first := <-deaf
		require.NoError(t, client.Tracker().Add(secretWith("1")))
		first.Stop()
		second := <-deaf
		_, err := s.Secret(t.Context(), "default", "key")
		require.NoError(t, err)

		require.NoError(t, client.CoreV1().Secrets("default").Delete(t.Context(), "key", metav1.DeleteOptions{}))
		second.Stop()
		<-deaf
		_, err = s.Secret(t.Context(), "default", "key")
		assert.True(t, apierrors.IsNotFound(err))
	})
}

func TestSourceWithoutTheRightToListStillSeesChanges(t *testing.T) {
	// One of these handlers compares the bubble's clock with the real one.
	handlers := utilruntime.ErrorHandlers
	utilruntime.ErrorHandlers = nil
	defer func() { utilruntime.ErrorHandlers = handlers }()
	synctest.Test(t, func(t *testing.T) {
		client := newCluster("v1.34.3")
		client.PrependReactor("list", "secrets", func(k8stesting.Action) (bool, runtime.Object, error) {
			return true, nil, apierrors.NewForbidden(v1.Resource("secrets"), "", errors.New("only get"))
		})
		s := startSource(t, client)
		var announced atomic.Bool
		s.Watch("Secret", "default", "key", func() { announced.Store(true) })
		time.Sleep(time.Hour)

		require.NoError(t, client.Tracker().Add(secretWith("1")))
		announced.Store(false)
		time.Sleep(time.Minute)
		assert.True(t, announced.Load())
		_, err := s.Secret(t.Context(), "default", "key")
		assert.NoError(t, err)
	})
}

func TestSourceAnnouncesANamespacesServices(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newCluster("v1.34.3")
		s, seen := startSource(t, client), make(chan int, 10)
		s.Watch("Service", "default", "", func() {
			services, _ := s.Services(t.Context(), "default")
			seen <- len(services)
		})
		for _, namespace := range []string{"other", "default"} {
			require.NoError(t, client.Tracker().Add(&v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web"}}))
		}
		assert.Equal(t, 1, <-seen)
		require.NoError(t, client.CoreV1().Services("default").Delete(t.Context(), "web", metav1.DeleteOptions{}))
		assert.Equal(t, 0, <-seen)
		synctest.Wait()
		assert.Empty(t, seen)
	})
}

func TestATokenKeepsTheLifetimeThatItsPodAsksFor(t *testing.T) {
	s := &Source{tokenLifetime: 24 * time.Hour}
	for token, want := range map[plan.Token]int64{
		{ExpirationSeconds: 3607}:                   86400,
		{ExpirationSeconds: 600}:                    600,
		{ExpirationSeconds: 900, Audience: "vault"}: 900,
	} {
		assert.Equal(t, want, s.lifetime(token))
	}
}

func TestResolveEnv(t *testing.T) {
	client := newCluster("v1.34.3")
	require.NoError(t, client.Tracker().Add(secretWith("pa$$word")))
	s, err := NewSource(client, "virtual", SourceConfig{})
	require.NoError(t, err)
	address := v1.EnvVar{Name: "IP", ValueFrom: &v1.EnvVarSource{FieldRef: &v1.ObjectFieldSelector{FieldPath: "status.podIP"}}}
	pod := testPod("pod")
	app := &pod.Spec.Containers[0]
	app.EnvFrom = []v1.EnvFromSource{{SecretRef: &v1.SecretEnvSource{LocalObjectReference: v1.LocalObjectReference{Name: "key"}}}}
	app.Env = []v1.EnvVar{address, {Name: "URL", Value: "db://$(k)"}}

	resolved, err := s.resolveEnv(t.Context(), pod.DeepCopy())
	require.NoError(t, err)
	assert.Equal(t, []v1.EnvVar{{Name: "URL", Value: "db://pa$$word"}, {Name: "k", Value: "pa$$word"}, address}, resolved.Spec.Containers[0].Env)
	assert.Empty(t, resolved.Spec.Containers[0].EnvFrom)

	app.EnvFrom[0].SecretRef.Name = "absent"
	_, err = s.resolveEnv(t.Context(), pod)
	assert.ErrorContains(t, err, "absent")
}
