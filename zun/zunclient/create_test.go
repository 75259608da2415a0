package zunclient_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/zunclient"
	"github.com/podbridge/podbridge/zun/zuntest"
)

func TestCreateSendsSecretsAsTheyAre(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	create(t, c.capsuleClient(), planOf(t, "web"))
	assert.Equal(t, secret, c.Capsules()[0].Containers[0].Env["PASSWORD"])
}

func TestCreateRefusesBeforeAnyCall(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	client := c.capsuleClient()
	findings, err := client.Create(t.Context(), planOf(t, "web", func(pod *v1.Pod) { pod.Spec.Containers[0].Command = []string{"/app"} }))
	require.ErrorIs(t, err, podbridge.ErrRefused)
	assert.NotEmpty(t, findings)
	_, err = client.Create(t.Context(), planOf(t, "web", func(pod *v1.Pod) { pod.Spec.NodeName = "another" }))
	require.ErrorIs(t, err, podbridge.ErrInvalid)
	assert.Zero(t, c.Calls())
}

func TestCreateLooksBeforeItRepeats(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	c.once(isCreate, func(w http.ResponseWriter, r *http.Request) {
		c.hold(r)()
		w.WriteHeader(http.StatusGatewayTimeout)
	})
	create(t, c.capsuleClient(), planOf(t, "web"))
	assert.Len(t, c.Capsules(), 1)
	assert.Equal(t, 1, c.Calls().Create)
}

// The first request is given up for lost, and arrives just before the second.
func TestCreateRemovesTheTwinOfASlowRequest(t *testing.T) {
	for _, unique := range []bool{false, true} {
		c := newCloud(t, zuntest.Options{UniqueNames: unique})
		c.once(isCreate, func(w http.ResponseWriter, r *http.Request) {
			late := c.hold(r)
			c.once(isCreate, func(w http.ResponseWriter, r *http.Request) {
				late()
				c.ServeHTTP(w, r)
			})
			w.WriteHeader(http.StatusGatewayTimeout)
		})
		create(t, c.capsuleClient(), planOf(t, "web"))
		assert.Equal(t, 2, c.Calls().Create)
		running := 0
		for _, capsule := range c.Capsules() {
			running += len(capsule.Containers)
		}
		assert.Equal(t, 1, running, "with unique names: %v", unique)
	}
}

func TestTwinsAreOneWorkloadUntilAdvanceKeepsTheOldest(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	client, p := c.capsuleClient(), planOf(t, "web")
	for range 3 {
		c.post(templateOf(t, p))
	}
	oldest := c.Capsules()[0]

	all, err := client.List(t.Context())
	require.NoError(t, err)
	require.Len(t, all, 1)
	assert.True(t, all[0].NeedsAdvance)
	assert.False(t, all[0].Incomplete)
	one, err := client.Get(t.Context(), p.Identity)
	require.NoError(t, err)
	assert.Equal(t, all[0], one)

	require.NoError(t, client.Advance(t.Context(), p.Identity))
	assert.Equal(t, []zuntest.Capsule{oldest}, c.Capsules())
}

func TestClientsThatRaceLeaveOneCapsule(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	p := planOf(t, "web")
	var wg sync.WaitGroup
	for range 4 {
		client := c.capsuleClient()
		for range 2 {
			wg.Go(func() {
				_, err := client.Create(t.Context(), p)
				assert.NoError(t, err)
			})
		}
	}
	wg.Wait()
	assert.Len(t, c.Capsules(), 1)
	assert.LessOrEqual(t, c.Calls().Create, 4, "one client sends one request")
}

func TestCreateRemovesTheRowOfABrokenRequest(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	client, p := c.capsuleClient(), planOf(t, "web")
	c.BreakCreates(5)
	_, err := client.Create(t.Context(), p)
	require.ErrorIs(t, err, podbridge.ErrTransient)
	assert.Empty(t, c.Capsules())

	c.BreakCreates(1)
	create(t, client, p)
	require.Len(t, c.Capsules(), 1)
	assert.Equal(t, "Running", c.Capsules()[0].Status)
}

func TestCreateReplacesARowThatNobodyFinishes(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	client := c.capsuleClient(func(cfg *zunclient.Config) { cfg.Retry.Timeout, cfg.Retry.Attempts = 500*time.Millisecond, 20 })
	p := planOf(t, "web")
	c.BreakCreates(1)
	c.post(templateOf(t, p))
	w, err := client.Get(t.Context(), p.Identity)
	require.NoError(t, err)
	assert.True(t, w.Incomplete)

	create(t, client, p)
	require.Len(t, c.Capsules(), 1)
	assert.Equal(t, "Running", c.Capsules()[0].Status)
}

func TestNoHostIsNoCapacityAndNoFailure(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	client, p := c.capsuleClient(), planOf(t, "web")
	c.SetFull(true)
	_, err := client.Create(t.Context(), p)
	require.ErrorIs(t, err, podbridge.ErrNoCapacity)
	assert.Empty(t, c.Capsules())

	c.post(templateOf(t, p)) // As left by a host that died before it cleaned up.
	w, err := client.Get(t.Context(), p.Identity)
	require.NoError(t, err)
	assert.True(t, w.Incomplete)
	assert.Equal(t, status.Active, w.Observation.Outcome)

	c.SetFull(false)
	create(t, client, p)
	require.Len(t, c.Capsules(), 1)
	assert.Equal(t, "Running", c.Capsules()[0].Status)
}

func TestAFailedCapsuleDoesNotRunAgain(t *testing.T) {
	c := newCloud(t, zuntest.Options{Manual: true})
	client, p := c.capsuleClient(), planOf(t, "web")
	create(t, client, p)
	require.NoError(t, c.Fail(zun.CapsuleName(p.Identity), "the runtime rejected PASSWORD="+secret))
	create(t, client, p)
	assert.Equal(t, 1, c.Calls().Create)
	w, err := client.Get(t.Context(), p.Identity)
	require.NoError(t, err)
	assert.Equal(t, status.Failed, w.Observation.Outcome)
	assert.Equal(t, "the runtime rejected PASSWORD=[redacted]", w.Observation.Message)
}

func TestCreateWithCinderVolumes(t *testing.T) {
	const disk = "7f3a1c52-0000-4000-8000-000000000001"
	mounting := func(id string) func(*v1.Pod) {
		return func(pod *v1.Pod) {
			pod.Spec.Volumes = []v1.Volume{{Name: "d", VolumeSource: v1.VolumeSource{Cinder: &v1.CinderVolumeSource{VolumeID: id, FSType: "ext4"}}}}
			pod.Spec.Containers[0].VolumeMounts = []v1.VolumeMount{{Name: "d", MountPath: "/data"}}
		}
	}
	c := newCloud(t, zuntest.Options{Volumes: []string{disk}})
	client, first, second := c.capsuleClient(), planOf(t, "first", mounting(disk)), planOf(t, "second", mounting(disk))
	create(t, client, first)
	assert.Equal(t, map[string]string{"/data": disk}, c.Capsules()[0].Containers[0].Mounts)

	_, err := client.Create(t.Context(), second)
	require.ErrorIs(t, err, podbridge.ErrTransient, "the volume may come free")
	require.NoError(t, client.Delete(t.Context(), first.Identity, backend.DeleteOptions{}))
	create(t, client, second)

	_, err = client.Create(t.Context(), planOf(t, "third", mounting(strings.Replace(disk, "7", "8", 1))))
	require.ErrorIs(t, err, podbridge.ErrInvalid, "it is not the pod that is not found")
	assert.ErrorContains(t, err, "could not be found")
}

func TestAnOldServerRefusesInitContainers(t *testing.T) {
	c := newCloud(t, zuntest.Options{MaxMinorVersion: 32})
	create(t, c.capsuleClient(), planOf(t, "plain"))
	mended := func(cfg *zunclient.Config) { cfg.Translate.InitContainersWork = true }
	_, err := c.capsuleClient(mended).Create(t.Context(), planOf(t, "init", func(pod *v1.Pod) {
		pod.Spec.InitContainers = []v1.Container{{Name: "first", Image: "app:1"}}
	}))
	require.ErrorIs(t, err, podbridge.ErrUnsupported)
	assert.ErrorContains(t, err, "1.34")
	assert.Len(t, c.Capsules(), 1)
}

func assertNoSecret(t *testing.T, err error) {
	t.Helper()
	for ; err != nil; err = errors.Unwrap(err) {
		text := fmt.Sprintf("%v %+v %#v", err, err, err)
		assert.NotContains(t, text, "hunter2")
		assert.NotContains(t, text, zuntest.Password)
	}
}

func TestEchoedRequestsStayOutOfErrors(t *testing.T) {
	t.Run("Zun's validation", func(t *testing.T) {
		c := newCloud(t, zuntest.Options{})
		for want, spoil := range map[string]func(*zun.Container){
			"Invalid input for field 'memory': the value is greater than the maximum of 8192": func(c *zun.Container) { c.Resources.Requests.MemoryMiB = 9000 },
			"Invalid input for field 'image': the value is too long": func(c *zun.Container) {
				c.Image = strings.Repeat(secret, 20)
			},
			"Invalid input for field 'name': the value breaks the schema's rule 'pattern'": func(c *zun.Container) { c.Name = secret },
		} {
			_, err := c.capsuleClient(func(cfg *zunclient.Config) {
				cfg.Mutate = func(_ podbridge.Identity, req *zun.Request) error {
					spoil(&req.Template.Spec.Containers[0])
					return nil
				}
			}).Create(t.Context(), planOf(t, "web"))
			require.ErrorIs(t, err, podbridge.ErrInvalid)
			assert.EqualError(t, err, "zun: create the capsule of shop/web: HTTP 400: "+want)
			assertNoSecret(t, err)
		}
		assert.Equal(t, 3, c.Calls().Create, "a 400 is not repeated")
	})
	for name, match := range map[string]func(*http.Request) bool{
		"a gateway before Zun":      isCreate,
		"a gateway before Keystone": func(*http.Request) bool { return true },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t, zuntest.Options{})
			c.intercept(func(w http.ResponseWriter, r *http.Request) bool {
				if match(r) {
					body, _ := io.ReadAll(r.Body)
					http.Error(w, string(body), http.StatusBadGateway)
				}
				return match(r)
			})
			_, err := c.capsuleClient().Create(t.Context(), planOf(t, "web"))
			require.ErrorIs(t, err, podbridge.ErrTransient)
			assertNoSecret(t, err)
		})
	}
}

func TestMutate(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	createWith := func(hook func(*zun.Request) error) error {
		_, err := c.capsuleClient(func(cfg *zunclient.Config) {
			cfg.Mutate = func(id podbridge.Identity, req *zun.Request) error {
				assert.Equal(t, "web", id.Name)
				return hook(req)
			}
		}).Create(t.Context(), planOf(t, "web"))
		return err
	}
	err := createWith(func(*zun.Request) error { return errors.New("no " + secret) })
	require.ErrorIs(t, err, podbridge.ErrInvalid)
	assertNoSecret(t, err)
	require.ErrorIs(t, createWith(func(r *zun.Request) error { r.Template.Metadata.Name = "mine"; return nil }), podbridge.ErrInvalid)
	require.ErrorIs(t, createWith(func(r *zun.Request) error { r.Template.Metadata.Labels = nil; return nil }), podbridge.ErrInvalid)
	assert.Zero(t, c.Calls())

	var calls atomic.Int32
	c.BreakCreates(1)
	require.NoError(t, createWith(func(r *zun.Request) error { calls.Add(1); r.Template.AvailabilityZone = "east"; return nil }))
	assert.Equal(t, "east", c.Capsules()[0].Zone)
	assert.EqualValues(t, 1, calls.Load())
}
