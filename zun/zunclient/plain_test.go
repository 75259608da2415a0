package zunclient_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/newer"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/zunclient"
	"github.com/podbridge/podbridge/zun/zuntest"
)

const (
	disk          = "7f3a1c52-0000-4000-8000-000000000001"
	pullPassword  = "pull-hunter2"
	withLogin     = "imagePullSecrets: [{name: pull}]"
	neverRestarts = "restartPolicy: Never"
)

func logTo(w io.Writer) func(*zunclient.Config) {
	return func(cfg *zunclient.Config) { cfg.Logger = slog.New(slog.NewTextHandler(w, nil)) }
}

// A testPod has one container, and a host that offers every duty.
type testPod struct {
	pod  *v1.Pod
	opts plan.Options
	id   podbridge.Identity
	// name is its workload's.
	name string
}

// podWith takes YAML for the container's fields, and then for the pod's.
func podWith(t *testing.T, name, fields string, podFields ...string) *testPod {
	t.Helper()
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID("uid-" + name)}}
	spec := "{containers: [{name: app, image: 'app:1', " + fields + "}], nodeName: " + node + ", " + strings.Join(podFields, ", ") + "}"
	require.NoError(t, yaml.UnmarshalStrict([]byte(spec), &pod.Spec))
	id := podbridge.IdentityOf("", node, pod)
	return &testPod{pod: pod, id: id, name: zun.CapsuleName(id), opts: plan.Options{Sources: plan.Sources{
		ConfigMaps: []*v1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Name: "conf"}, Data: map[string]string{"a": "one", "b": "two"}}},
		Secrets: []*v1.Secret{
			{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Data: map[string][]byte{"key": {0, 0xff}}},
			{ObjectMeta: metav1.ObjectMeta{Name: "pull"}, Type: v1.SecretTypeDockerConfigJson, StringData: map[string]string{
				v1.DockerConfigJsonKey: `{"auths": {"docker.io": {"username": "ci", "password": "` + pullPassword + `"}}}`,
			}},
		},
	}}}
}

func (p *testPod) plan(t *testing.T) *plan.Plan {
	t.Helper()
	planned, err := plan.New(p.pod, p.opts)
	require.NoError(t, err)
	return planned
}

// run creates the pod with a new client.
func (c *cloud) run(p *testPod, changes ...func(*zunclient.Config)) *zunclient.Client {
	c.t.Helper()
	client := c.client(changes...)
	create(c.t, client, p.plan(c.t))
	return client
}

func (c *cloud) only() zuntest.PlainContainer {
	c.t.Helper()
	all := c.PlainContainers()
	require.Len(c.t, all, 1)
	return all[0]
}

func (c *cloud) file(p *testPod, path string) zuntest.File {
	c.t.Helper()
	file, err := c.ReadFile(p.name, path)
	require.NoError(c.t, err)
	return file
}

func onlyListed(t *testing.T, client *zunclient.Client) backend.Workload {
	t.Helper()
	all, err := client.List(t.Context())
	require.NoError(t, err)
	require.Len(t, all, 1)
	return all[0]
}

func endsIn(method, suffix string) func(*http.Request) bool {
	return func(r *http.Request) bool { return r.Method == method && strings.HasSuffix(r.URL.Path, suffix) }
}

func TestThePlainCommandLineIsAKubelets(t *testing.T) {
	for fields, want := range map[string][]string{
		"":                            {"/init", "serve"},
		"args: [-v]":                  {"/init", "-v"},
		"command: [/app]":             {"/app"},
		"command: [/app], args: [-v]": {"/app", "-v"},
	} {
		c := newCloud(t, zuntest.Options{Images: map[string]zuntest.Image{"app:1": {Entrypoint: []string{"/init"}, Cmd: []string{"serve"}}}})
		c.run(podWith(t, "web", fields), func(cfg *zunclient.Config) {
			cfg.Translate.Network, cfg.Translate.SecurityGroups = "pods", []string{"web"}
		})
		one := c.only()
		assert.Equal(t, want, one.Argv, fields)
		assert.Equal(t, "running web [pods] [web]", fmt.Sprint(one.State, " ", one.Hostname, " ", one.Networks, one.SecurityGroups))
	}
}

func TestAOneWordCommandUnderTheCNIDriver(t *testing.T) {
	c := newCloud(t, zuntest.Options{CNI: true, Images: map[string]zuntest.Image{"app:1": {Entrypoint: []string{"/init"}, Cmd: []string{"serve"}}}})
	c.run(podWith(t, "web", "command: [echo]"), func(cfg *zunclient.Config) { cfg.Translate.NetworkDriver = zun.CNI })
	argv := c.only().Argv
	out, err := exec.CommandContext(t.Context(), argv[0], argv[1:]...).Output()
	require.NoError(t, err)
	assert.Equal(t, "\n", string(out), "echo runs, with no argument")
}

func TestDNSSettingsAndHostAliasesAreFiles(t *testing.T) {
	c := newCloud(t, zuntest.Options{Volumes: []string{}, Images: map[string]zuntest.Image{"app:1": {Files: map[string]string{"/tmp/old": "hidden"}}}})
	own := podWith(t, "own", "volumeMounts: [{name: tmp, mountPath: /tmp}]", "volumes: [{name: tmp}]", "hostAliases: [{ip: 192.0.2.7, hostnames: [a.test, b]}]",
		"dnsPolicy: None, dnsConfig: {nameservers: [192.0.2.53], searches: [inner.test], options: [{name: timeout, value: '3'}]}")
	c.run(own)
	assert.Equal(t, "search inner.test\nnameserver 192.0.2.53\noptions timeout:3\n", c.file(own, "/etc/resolv.conf").Content)
	assert.Contains(t, c.file(own, "/etc/hosts").Content, "127.0.0.1\tlocalhost\n")
	assert.Contains(t, c.file(own, "/etc/hosts").Content, "192.0.2.7\ta.test\tb\n")
	assert.Empty(t, c.file(own, "/tmp").Entries, "these mounts are no Cinder volumes")

	usual := podWith(t, "usual", "")
	usual.opts.Node.ClusterDNS = []string{"192.0.2.10"}
	c.run(usual)
	assert.Equal(t, "search shop.svc.cluster.local svc.cluster.local cluster.local\nnameserver 192.0.2.10\noptions ndots:5\n", c.file(usual, "/etc/resolv.conf").Content)
	_, err := c.ReadFile(usual.name, "/etc/hosts")
	require.ErrorIs(t, err, fs.ErrNotExist, "Docker's own file has the pod's address")

	_, err = c.client().Create(t.Context(), podWith(t, "adds", "", "dnsPolicy: Default, dnsConfig: {searches: [inner.test]}").plan(t))
	assert.ErrorIs(t, err, podbridge.ErrRefused, "the file would name no server")
}

func TestAddresses(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	p := podWith(t, "web", "")
	seen := onlyListed(t, c.run(p)).Observation
	assert.Equal(t, seen.IPs[0], seen.HostIP)
	assert.True(t, seen.Unrouted)
	assert.False(t, onlyListed(t, c.client(func(cfg *zunclient.Config) { cfg.Translate.RouteToPods = true })).Observation.Unrouted)
}

func TestFilesAreUploadedAndRenewed(t *testing.T) {
	if !newer.Complete() {
		t.Skip("this k8s.io/api gives a file no user")
	}
	c := newCloud(t, zuntest.Options{Images: map[string]zuntest.Image{"app:1": {
		Files:   map[string]string{"/etc/app/default.conf": "hidden", "/etc/other": "kept", "/data/seed": "hidden", "/run/pid": "1"},
		Links:   map[string]string{"/var/run": "/run"},
		Volumes: []string{"/data"},
	}}})
	p := podWith(t, "web", `volumeMounts: [{name: conf, mountPath: /etc/app}, {name: conf, mountPath: /etc/a.conf, subPath: a},
		{name: tmp, mountPath: /etc/app/cache, subPath: cache}, {name: tmp, mountPath: /data, subPath: data}, {name: db, mountPath: /var/run/db}]`,
		"volumes: [{name: conf, configMap: {name: conf}}, {name: tmp}, {name: db, secret: {secretName: db, items: [{key: key, path: tls/key, mode: 0400, user: 7}]}}]")
	p.opts.Policy.Allow = []string{"SecretExposed"}
	c.run(p)
	visible := func(dir string) (names []string) {
		for _, name := range c.file(p, dir).Entries {
			if !strings.HasPrefix(name, "..") {
				names = append(names, name)
			}
		}
		return names
	}
	assert.Equal(t, []string{"a", "b", "cache"}, visible("/etc/app"), "a mount hides the image's files")
	assert.Equal(t, zuntest.File{Content: "one", Mode: 0o644}, c.file(p, "/etc/app/a"))
	assert.Equal(t, zuntest.File{Content: "\x00\xff", Mode: 0o400, UID: 7}, c.file(p, "/run/db/tls/key"))
	assert.Equal(t, zuntest.File{Mode: fs.ModeDir | 0o777}, c.file(p, "/data"), "an emptyDir at a VOLUME")
	assert.Equal(t, "kept 1", c.file(p, "/etc/other").Content+" "+c.file(p, "/var/run/pid").Content)

	p.opts.Sources.ConfigMaps[0].Data = map[string]string{"a": "new", "c": "added", "cache": "covered by a mount"}
	restarted := c.client()
	for range 3 {
		require.NoError(t, restarted.ReplaceFiles(t.Context(), p.id, p.plan(t).Volumes[:1]))
	}
	assert.Equal(t, "new added one", c.file(p, "/etc/app/a").Content+" "+c.file(p, "/etc/app/c").Content+" "+c.file(p, "/etc/a.conf").Content)
	_, err := c.ReadFile(p.name, "/etc/app/b")
	require.ErrorIs(t, err, fs.ErrNotExist)
	assert.True(t, c.file(p, "/etc/app/cache").Mode.IsDir())
	assert.Len(t, c.file(p, "/etc/app/..main").Entries, 1, "old content is gone")
	assert.Empty(t, c.file(p, "/etc/app/..spare").Entries)
}

func TestNothingIsEmptiedNearACinderVolume(t *testing.T) {
	c := newCloud(t, zuntest.Options{Images: map[string]zuntest.Image{"app:1": {
		Files: map[string]string{"/data/cache/precious": "kept"}, Links: map[string]string{"/app/data": "/data"},
	}}})
	p := podWith(t, "web", "volumeMounts: [{name: data, mountPath: /data}, {name: tmp, mountPath: /app/data/cache}]",
		"volumes: [{name: tmp}, {name: data, cinder: {fsType: ext4, volumeID: "+disk+"}}]")
	c.run(p)
	assert.Equal(t, "kept", c.file(p, "/data/cache/precious").Content)
}

func TestACreateThatWasCutShortIsCompleted(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	p := podWith(t, "web", "volumeMounts: [{name: conf, mountPath: /conf}]", "volumes: [{name: conf, configMap: {name: conf}}]")
	ctx, cancel := context.WithCancel(t.Context())
	c.once(endsIn(http.MethodPost, "/put_archive"), func(http.ResponseWriter, *http.Request) { cancel() })
	_, err := c.client().Create(ctx, p.plan(t))
	require.ErrorIs(t, err, context.Canceled)
	assert.Zero(t, c.only().Runs, "it does not run without its files")
	assert.True(t, onlyListed(t, c.client()).Incomplete)

	client := c.run(p)
	assert.Equal(t, "one", c.file(p, "/conf/a").Content)
	assert.False(t, onlyListed(t, client).Incomplete)
}

func TestAJobRunsOnceWhenTheAnswerToItsStartIsLost(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	p := podWith(t, "job", "", neverRestarts)
	c.once(endsIn(http.MethodPost, "/start"), func(w http.ResponseWriter, r *http.Request) {
		c.hold(r)()
		assert.NoError(t, c.ExitPlain(p.name, 0))
		w.WriteHeader(http.StatusGatewayTimeout)
	})
	client := c.run(p)
	assert.Equal(t, 1, c.only().Runs)
	assert.Equal(t, status.Ended, onlyListed(t, client).Observation.Outcome)
}

func TestALateTwinNeverRuns(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	p := podWith(t, "web", "")
	late := make(chan func(), 1)
	c.once(endsIn(http.MethodPost, "/containers"), func(w http.ResponseWriter, r *http.Request) {
		late <- c.hold(r)
		w.WriteHeader(http.StatusGatewayTimeout)
	})
	client := c.run(p)
	first := c.only().UUID
	(<-late)()
	assert.Zero(t, c.PlainContainers()[1].Runs)
	assert.True(t, onlyListed(t, client).NeedsAdvance)
	require.NoError(t, client.Advance(t.Context(), p.id))
	assert.Equal(t, first, c.only().UUID)
}

func TestAFailedPullLeavesNothing(t *testing.T) {
	c := newCloud(t, zuntest.Options{Images: map[string]zuntest.Image{"app:1": {Password: pullPassword}}})
	var stages []backend.PullStage
	ctx := backend.WithTrace(t.Context(), backend.Trace{OnPull: func(p backend.Pull) { stages = append(stages, p.Stage) }})
	client := c.client()
	_, err := client.Create(ctx, podWith(t, "web", "").plan(t))
	var failure *podbridge.Error
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, "transient ErrImagePull", string(failure.Kind)+" "+failure.Reason)
	assert.Empty(t, c.PlainContainers())

	p := podWith(t, "web", "", withLogin)
	_, err = client.Create(ctx, p.plan(t))
	require.NoError(t, err)
	assert.Equal(t, []backend.PullStage{backend.PullStarted, backend.PullFailed, backend.PullStarted, backend.PullDone}, stages)
	assert.Equal(t, "running", c.only().State)
	require.NoError(t, c.client().Delete(ctx, p.id, backend.DeleteOptions{}))
	assert.Empty(t, c.Logins())
}

func TestAPullThatTimesOutIsAFailedPull(t *testing.T) {
	c := newCloud(t, zuntest.Options{Images: map[string]zuntest.Image{"app:1": {TimesOut: true}}})
	_, err := c.client().Create(t.Context(), podWith(t, "web", "").plan(t))
	assert.Equal(t, "ErrImagePull", retry.Details(err).Reason)
}

func TestAFinishedContainerUsesUpTheQuota(t *testing.T) {
	c := newCloud(t, zuntest.Options{Quota: map[string]int{"containers": 1}})
	job, next := podWith(t, "job", "", neverRestarts), podWith(t, "next", "")
	client := c.run(job)
	require.NoError(t, c.ExitPlain(job.name, 0))
	_, err := client.Create(t.Context(), next.plan(t))
	assert.Equal(t, []any{podbridge.ErrNoCapacity, backend.ReasonQuotaExceeded}, []any{podbridge.KindOf(err), retry.Details(err).Reason})
	require.NoError(t, client.Delete(t.Context(), job.id, backend.DeleteOptions{}))
	create(t, client, next.plan(t))
}

func TestNoRoomForAPlainContainer(t *testing.T) {
	full, overQuota := newCloud(t, zuntest.Options{}), newCloud(t, zuntest.Options{Quota: map[string]int{"memory": 100}})
	full.SetFull(true)
	for _, c := range []*cloud{full, overQuota} {
		_, err := c.client().Create(t.Context(), podWith(t, "web", "", withLogin).plan(t))
		assert.Equal(t, podbridge.ErrNoCapacity, podbridge.KindOf(err))
		assert.Empty(t, c.PlainContainers())
		assert.Empty(t, c.Logins())
	}
}

func TestRowsThatOnlyAnAdministratorCanDelete(t *testing.T) {
	t.Run("a volume that is taken or missing leaves none", func(t *testing.T) {
		c := newCloud(t, zuntest.Options{Volumes: []string{disk}})
		mounting := func(name, volume string) *testPod {
			return podWith(t, name, "volumeMounts: [{name: data, mountPath: /data}]", "volumes: [{name: data, cinder: {fsType: ext4, volumeID: "+volume+"}}]")
		}
		client := c.run(mounting("old", disk))
		_, err := client.Create(t.Context(), mounting("new", disk).plan(t))
		assert.Equal(t, podbridge.ErrTransient, podbridge.KindOf(err))
		_, err = client.Create(t.Context(), mounting("lost", strings.Replace(disk, "7", "8", 1)).plan(t))
		assert.Equal(t, podbridge.ErrInvalid, podbridge.KindOf(err))
		assert.Equal(t, map[string]string{"/data": disk}, c.only().Mounts)
	})
	t.Run("one is told of, and is no workload", func(t *testing.T) {
		c := newCloud(t, zuntest.Options{})
		c.BreakCreates(1)
		var log strings.Builder
		p := podWith(t, "web", "")
		client := c.run(p, logTo(&log))
		assert.False(t, onlyListed(t, client).NeedsAdvance)
		require.NoError(t, client.Delete(t.Context(), p.id, backend.DeleteOptions{}))
		assert.Equal(t, 1, strings.Count(log.String(), "openstack appcontainer delete --force "+c.only().UUID))
		all, err := client.List(t.Context())
		require.NoError(t, err)
		assert.Empty(t, all)
	})
	t.Run("a pod makes three at most", func(t *testing.T) {
		c := newCloud(t, zuntest.Options{})
		c.BreakCreates(10)
		_, err := c.client().Create(t.Context(), podWith(t, "web", "").plan(t))
		assert.Equal(t, podbridge.ErrInvalid, podbridge.KindOf(err))
		assert.Len(t, c.PlainContainers(), 3)
	})
}

func TestAListShowsExitsWithTheirCodes(t *testing.T) {
	for _, synced := range []bool{false, true} {
		c := newCloud(t, zuntest.Options{})
		p := podWith(t, "web", "")
		client := c.run(p)
		for restarts := range int32(3) {
			assert.Equal(t, restarts, onlyListed(t, client).Observation.Containers[0].Restarts)
			require.NoError(t, c.ExitPlain(p.name, 3+int(restarts)))
			if synced {
				c.Sync()
			}
			w := onlyListed(t, client)
			require.Equal(t, []any{status.Active, status.Exited}, []any{w.Observation.Outcome, w.Observation.Containers[0].State})
			assert.Equal(t, 3+restarts, *w.Observation.Containers[0].Exit.Code)
			require.NoError(t, client.StartContainer(t.Context(), p.id, backend.Run{Container: "app", Restarts: restarts + 1}))
			assert.Equal(t, w.Observation.IPs, onlyListed(t, client).Observation.IPs)
		}
		assert.EqualValues(t, 3, onlyListed(t, c.client()).Observation.Containers[0].Restarts, "Zun keeps the count")
	}
}

func TestAListAsksDockerAboutABoundedNumber(t *testing.T) {
	c := newCloud(t, zuntest.Options{Quota: map[string]int{"containers": -1}})
	client := c.client()
	for i := range 80 {
		create(t, client, podWith(t, fmt.Sprint("job-", i), "", neverRestarts).plan(t))
	}
	var reads atomic.Int32
	c.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/containers/") {
			reads.Add(1)
		}
		return false
	})
	list := func() (ended int, calls int32) {
		all, err := client.List(t.Context())
		require.NoError(t, err)
		for _, w := range all {
			if w.Observation.Outcome == status.Ended {
				ended++
			}
		}
		return ended, reads.Swap(0)
	}
	list()
	list()
	_, calls := list()
	assert.EqualValues(t, 64, calls)

	for _, one := range c.PlainContainers() {
		require.NoError(t, c.ExitPlain(one.UUID, 0))
	}
	list()
	ended, _ := list()
	assert.Equal(t, 80, ended, "each has had its turn")
	_, calls = list()
	assert.Zero(t, calls, "what has ended is not read again")
}

func TestOneUnreadableContainerDoesNotFailTheList(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	c.run(podWith(t, "web", ""))
	c.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		broken := strings.Contains(r.URL.Path, "/containers/")
		if broken {
			w.WriteHeader(http.StatusInternalServerError)
		}
		return broken
	})
	w := onlyListed(t, c.client())
	assert.False(t, w.Incomplete)
	assert.Equal(t, status.Unknown, w.Observation.Containers[0].State)
	assert.Contains(t, w.Observation.Message, "HTTP 500")
}

func TestAStartThatWaitsForItsHostIsNotRepeated(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	p := podWith(t, "web", "")
	client := c.run(p)
	require.NoError(t, c.ExitPlain(p.name, 1))
	require.Equal(t, status.Exited, onlyListed(t, client).Observation.Containers[0].State)
	c.SetHostDown(true)
	for range 2 {
		require.NoError(t, client.StartContainer(t.Context(), p.id, backend.Run{Container: "app", Restarts: 1}))
		assert.Equal(t, status.Waiting, onlyListed(t, client).Observation.Containers[0].State)
	}
	c.SetHostDown(false)
	seen := onlyListed(t, client).Observation.Containers[0]
	assert.Equal(t, []any{status.Running, int32(1)}, []any{seen.State, seen.Restarts})
}

func TestAProcessThatCannotStart(t *testing.T) {
	c := newCloud(t, zuntest.Options{Images: map[string]zuntest.Image{"app:1": {StartError: "executable file not found"}}})
	client := c.run(podWith(t, "web", ""))
	w := onlyListed(t, client)
	exit := w.Observation.Containers[0].Exit
	assert.Equal(t, []any{status.Active, "StartError", int32(128)}, []any{w.Observation.Outcome, exit.Reason, *exit.Code})
	assert.Contains(t, exit.Message, "executable file not found")
	require.NoError(t, client.Delete(t.Context(), w.Identity, backend.DeleteOptions{}))

	// Zun has detached the volume, so another start would write past it.
	c.run(podWith(t, "db", "volumeMounts: [{name: data, mountPath: /data}]", "volumes: [{name: data, cinder: {fsType: ext4, volumeID: "+disk+"}}]"))
	w = onlyListed(t, client)
	assert.Equal(t, status.Ended, w.Observation.Outcome)
}

func TestStopIsForGood(t *testing.T) {
	for _, tc := range []struct {
		override *time.Duration
		want     time.Duration
	}{{nil, 45 * time.Second}, {ptr.To(1500 * time.Millisecond), 2 * time.Second}, {ptr.To(time.Duration(0)), 0}} {
		c := newCloud(t, zuntest.Options{})
		p := podWith(t, "web", "", "terminationGracePeriodSeconds: 45")
		c.run(p)
		require.NoError(t, c.PausePlain(p.name))
		require.NoError(t, c.client().Stop(t.Context(), p.id, backend.DeleteOptions{GracePeriod: tc.override}))
		assert.Equal(t, tc.want, c.only().GracePeriod)

		client := c.run(p)
		require.NoError(t, client.StartContainer(t.Context(), p.id, backend.Run{Container: "app", Restarts: 1}))
		assert.Equal(t, 1, c.only().Runs)
		assert.Equal(t, status.Ended, onlyListed(t, client).Observation.Outcome)
	}
}

// An earlier release left the restarts to Docker where the host did not offer them.
func TestAContainerThatDockerRestartsIsStillRead(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	p := podWith(t, "web", "")
	c.once(endsIn(http.MethodPost, "/containers"), func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		asBefore := strings.NewReplacer(`"podbridge.duties":"restarts",`, "", `,"podbridge.unrouted":"true"`, "", `"Name":"no"`, `"Name":"unless-stopped"`)
		r.Body = io.NopCloser(strings.NewReader(asBefore.Replace(string(body))))
		c.ServeHTTP(w, r)
	})
	client := c.run(p)
	assert.False(t, onlyListed(t, client).Observation.Unrouted, "it stays in its Services")
	err := client.StopContainer(t.Context(), p.id, backend.Run{Container: "app"}, backend.StopOptions{})
	assert.Equal(t, podbridge.ErrUnsupported, podbridge.KindOf(err))
	require.NoError(t, c.ExitPlain(p.name, 1))
	assert.Equal(t, "CrashLoopBackOff", onlyListed(t, client).Observation.Containers[0].Reason)

	// Zun neither stops nor deletes it until it runs again.
	c.once(endsIn(http.MethodGet, "/container_actions"), func(w http.ResponseWriter, r *http.Request) {
		c.ServeHTTP(w, r)
		assert.NoError(t, c.RestartPlain(p.name))
	})
	require.NoError(t, client.Delete(t.Context(), p.id, backend.DeleteOptions{}))
	assert.Empty(t, c.PlainContainers())
}

func TestFollowingALog(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	p := podWith(t, "job", "", neverRestarts)
	client := c.run(p)
	require.NoError(t, c.WriteLog(p.name, "old\n"))
	log, err := client.Logs(t.Context(), p.id, "app", backend.LogOptions{Follow: true, NoHistory: true})
	require.NoError(t, err)
	defer log.Close()
	lines := bufio.NewReader(log)

	between := time.Now()
	require.NoError(t, c.WriteLog(p.name, "same\n"))
	line, err := lines.ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "same\n", line)
	require.NoError(t, c.WriteLog(p.name, "same\nno newline"))
	require.NoError(t, c.ExitPlain(p.name, 0))
	rest, err := io.ReadAll(lines)
	require.NoError(t, err)
	assert.Equal(t, "same\nno newline", string(rest))

	log, err = client.Logs(t.Context(), p.id, "app", backend.LogOptions{Since: between})
	require.NoError(t, err)
	defer log.Close()
	rest, err = io.ReadAll(log)
	require.NoError(t, err)
	assert.Equal(t, "same\nsame\nno newline", string(rest))
}

func TestExecPassesWordsExactly(t *testing.T) {
	c := newCloud(t, zuntest.Options{Exec: func(_ string, argv []string) zuntest.ExecResult {
		return zuntest.ExecResult{Output: fmt.Sprintf("%q", argv), ExitCode: 7, TimesOut: argv[0] == "sleep"}
	}})
	p := podWith(t, "web", "")
	client := c.run(p)
	argv := []string{"sh", "", secret, "a b\n#c", "$(x) `y`"}
	var stdout, stderr strings.Builder
	streams := backend.Streams{Stdout: &stdout, Stderr: &stderr}
	code, err := client.Exec(t.Context(), p.id, "app", argv, streams)
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("7 %q", argv), fmt.Sprint(code, " ", &stdout))

	code, err = client.Exec(t.Context(), p.id, "app", []string{"sleep", "hunter2"}, streams)
	require.NoError(t, err)
	assert.Equal(t, 124, code)
	assert.Equal(t, "Zun has stopped waiting for the command, which may still be running.\n", stderr.String())

	_, err = client.Exec(t.Context(), p.id, "app", argv, backend.Streams{Stdin: strings.NewReader("")})
	assert.Equal(t, podbridge.ErrUnsupported, podbridge.KindOf(err))
	require.NoError(t, c.ExitPlain(p.name, 1))
	_, err = client.Exec(t.Context(), p.id, "app", argv, streams)
	assert.Equal(t, podbridge.ErrTransient, podbridge.KindOf(err), "a probe that was not run has not failed")
}

func TestTerminals(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	p := podWith(t, "web", "stdin: true, tty: true")
	client := c.run(p)
	session := func(size backend.TerminalSize, connect func(backend.Streams) error) error {
		stdin, typed := io.Pipe()
		defer typed.Close()
		sizes := make(chan backend.TerminalSize, 1)
		sizes <- size
		go func() {
			assert.Eventually(t, func() bool { return c.PlainContainers()[0].TerminalSize == fmt.Sprint(size.Width, "x", size.Height) }, time.Minute, time.Millisecond)
			_, _ = io.WriteString(typed, "ls\xff\n\x04")
		}()
		var stdout strings.Builder
		err := connect(backend.Streams{Stdin: stdin, Stdout: &stdout, TTY: true, Resize: sizes})
		assert.Equal(t, "ls\xff\n", stdout.String())
		return err
	}
	err := session(backend.TerminalSize{Width: 80, Height: 24}, func(streams backend.Streams) error {
		return client.Attach(t.Context(), p.id, "app", streams)
	})
	require.NoError(t, err)
	err = session(backend.TerminalSize{Width: 100, Height: 30}, func(streams backend.Streams) error {
		_, err := client.Exec(t.Context(), p.id, "app", []string{"sh"}, streams)
		return err
	})
	require.ErrorContains(t, err, "no exit code", "a success is not made up")

	c.once(endsIn(http.MethodGet, "/terminal"), http.NotFound)
	err = client.Attach(t.Context(), p.id, "app", backend.Streams{})
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "token")

	closed := podWith(t, "closed", "")
	err = c.run(closed).Attach(t.Context(), closed.id, "app", backend.Streams{})
	assert.Equal(t, podbridge.ErrUnsupported, podbridge.KindOf(err))
}

func TestStatsAndDial(t *testing.T) {
	c := newCloud(t, zuntest.Options{Address: loopback})
	p := podWith(t, "web", "resources: {limits: {memory: 64Mi}}")
	client := c.run(p, func(cfg *zunclient.Config) { cfg.Translate.RouteToPods = true })
	stats, err := client.Stats(t.Context(), p.id)
	require.NoError(t, err)
	assert.EqualValues(t, 16<<20, stats[0].WorkingSetBytes)
	traffic, err := client.Traffic(t.Context(), p.id)
	require.NoError(t, err)
	assert.Equal(t, []backend.Flow{{Bytes: 3000}, {Bytes: 1000}}, []backend.Flow{traffic[0].Received, traffic[0].Sent})

	_, err = client.Dial(t.Context(), p.id, backend.DialOptions{Host: "127.0.0.2", Port: 1})
	assert.Equal(t, podbridge.ErrUnsupported, podbridge.KindOf(err), "a pod can't have the host dial elsewhere")
	_, err = c.client().Dial(t.Context(), p.id, backend.DialOptions{Port: 1})
	assert.Equal(t, podbridge.ErrUnsupported, podbridge.KindOf(err))
}

func TestMutatePlain(t *testing.T) {
	c := newCloud(t, zuntest.Options{})
	hook := func(change func(*zun.PlainContainer)) func(*zunclient.Config) {
		return func(cfg *zunclient.Config) {
			cfg.MutatePlain = func(_ podbridge.Identity, req *zun.PlainRequest) error {
				change(&req.Container)
				return nil
			}
		}
	}
	p := podWith(t, "web", "")
	_, err := c.client(hook(func(one *zun.PlainContainer) { one.Labels = nil })).Create(t.Context(), p.plan(t))
	assert.Equal(t, podbridge.ErrInvalid, podbridge.KindOf(err))
	c.run(p, hook(func(one *zun.PlainContainer) { one.Labels["team"] = "shop" }))
	assert.Equal(t, "shop", c.only().Labels["team"])
}

func TestTheOperatorIsToldWhatAFailedCapsuleLeaves(t *testing.T) {
	for driver, want := range map[zun.Driver]string{zun.CRI: "crictl pods --quiet --name %s", zun.Docker: "docker rm --force zun-%s zun-"} {
		c := newCloud(t, zuntest.Options{Docker: driver == zun.Docker, BrokenInitContainers: true})
		var log strings.Builder
		client := c.client(logTo(&log), func(cfg *zunclient.Config) {
			cfg.Translate = zun.Config{CapsulesOnly: true, Driver: driver, InitContainersWork: true}
		})
		for _, p := range []*testPod{podWith(t, "sound", ""), podWith(t, "init", "", "initContainers: [{name: first, image: app}]")} {
			p.opts.Policy = allowCapsules
			create(t, client, p.plan(t))
			require.NoError(t, client.Delete(t.Context(), p.id, backend.DeleteOptions{}))
		}
		require.Len(t, c.Leaked(), 1)
		assert.Equal(t, 1, strings.Count(log.String(), "level=WARN"))
		assert.Contains(t, log.String(), fmt.Sprintf(want, c.Leaked()[0]))
	}
}
