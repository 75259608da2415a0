package nomadclient_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/nomad/nomadclient"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/test/rig/lab"
	"github.com/podbridge/podbridge/test/rig/servers"
)

// labHost returns a client of the lab's agent, whose docker driver runs real containers.
func labHost(t *testing.T, cfg nomad.Config) host {
	t.Helper()
	h := newHost(t, nomadclient.Config{Address: lab.Require(t).NomadAddr, Node: lab.NodeName("nomad"), Translate: cfg})
	h.pause = time.Second // The guest is too slow to answer more often and start containers too.
	return h
}

// box returns a container that runs a script on busybox, and has the given fields too.
func box(name, script, fields string) string {
	return fmt.Sprintf("{name: %s, image: %q, command: [sh, -c, %q], %s}", name, lab.Busybox, script, fields)
}

const stays = "trap exit TERM; sleep 3600 & wait"

// withData returns options that offer all duties, with a ConfigMap and a Secret "s" of the same data.
func withData(data map[string]string) plan.Options {
	opts := secret(data)
	opts.Sources.ConfigMaps = []*v1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Name: "s"}, Data: data}}
	return opts
}

// sh runs a script in a container, and returns what it printed.
func (p *pod) sh(t *testing.T, container, script string) string {
	t.Helper()
	var out bytes.Buffer
	_, err := p.host.Exec(t.Context(), p.id, container, []string{"sh", "-c", "exec 2>&1; " + script}, backend.Streams{Stdout: &out})
	require.NoError(t, err)
	return out.String()
}

func (p *pod) awaitRunning(t *testing.T, containers ...string) {
	t.Helper()
	for _, name := range containers {
		p.await(t, "running "+name, func() bool { return p.container(name).State.Running != nil })
	}
}

func TestLabFilesThatNeverChange(t *testing.T) {
	all := make([]byte, 256)
	for i := range all {
		all[i] = byte(i)
	}
	const text = " {{ env \"HOME\" }} ${HOME} e\u0301\x00\r\n\n"
	opts := withData(map[string]string{"binary": string(all), "empty": "", "text": text, "run": "#!/bin/sh\necho ran"})
	opts.DisabledDuties, opts.Sources.ConfigMaps[0].Data = podbridge.AllDuties(), map[string]string{"text": text}
	opts.Policy.Allow = []string{"spec.volumes[1].secret"} // Its file is executable.
	p := labHost(t, nomad.Config{AllowVolumes: true}).start(t, parsePod(t, "files", `
restartPolicy: Never
hostAliases: [{ip: 192.0.2.9, hostnames: [one, two]}]
volumes:
- {name: s, secret: {secretName: s, defaultMode: 0440}}
- {name: x, secret: {secretName: s, items: [{key: run, path: run, mode: 0555}]}}
- {name: c, configMap: {name: s}}
- {name: odd, configMap: {name: s, items: [{key: text, path: "a b/${NOMAD_TASK_NAME}"}]}}
- {name: ram, emptyDir: {medium: Memory}}
- {name: host, hostPath: {path: /usr}}
containers: [`+box("app", stays, `securityContext: {runAsUser: 1000}, resources: {limits: {cpu: 300m}}, volumeMounts: [
  {name: s, mountPath: /secrets}, {name: x, mountPath: /c/in/x}, {name: c, mountPath: /c}, {name: ram, mountPath: /etc/run},
  {name: odd, mountPath: "/c/${odd}", subPath: "a b/${NOMAD_TASK_NAME}"}, {name: host, mountPath: /host, subPath: bin, readOnly: true}]`)+"]"), opts)
	p.awaitRunning(t, "app")
	assert.Equal(t, string(all)+text+text+text, p.sh(t, "app", `cat /secrets/binary /secrets/empty /secrets/text /c/text '/c/${odd}'`))
	assert.Equal(t, "ran\n440\n1777\n/host/nomad\n30000 100000\n192.0.2.9\tone\ttwo\n",
		p.sh(t, "app", `/c/in/x/run; stat -c %a /secrets/text /etc/run; ls /host/nomad; cat /sys/fs/cgroup/cpu.max; grep one /etc/hosts`))

	p.sh(t, "app", "echo last words >/dev/termination-log; kill 1")
	p.await(t, "over", func() bool { return p.container("app").State.Terminated != nil })
	assert.Equal(t, "last words\n", p.exit(t, "app").Message)
}

func TestLabContainerWithItsOwnResolvConf(t *testing.T) {
	const text = "nameserver 192.0.2.1\n"
	p := labHost(t, nomad.Config{}).start(t, parsePod(t, "resolver", `
dnsPolicy: None
dnsConfig: {nameservers: [192.0.2.53], searches: [a.test]}
volumes: [{name: c, configMap: {name: s}}]
containers: [`+box("own", stays, "volumeMounts: [{name: c, mountPath: /etc/resolv.conf, subPath: text}]")+", "+box("plain", stays, "")+"]"),
		withData(map[string]string{"text": text}))
	p.awaitRunning(t, "own", "plain")
	assert.Equal(t, text, p.sh(t, "own", "cat /etc/resolv.conf"))
	assert.Equal(t, "search a.test\nnameserver 192.0.2.53\n", p.sh(t, "plain", "cat /etc/resolv.conf"))
}

// tokenVolume is the volume that an API server adds to every pod, less its certificate.
const tokenVolume = `{name: kube-api-access-x, projected: {sources: [{serviceAccountToken: {path: token, expirationSeconds: 3607}}]}}`

func TestLabFilesAndImagesChange(t *testing.T) {
	h := labHost(t, nomad.Config{})
	spec := parsePod(t, "fresh", `
securityContext: {fsGroup: 2000}
volumes: [{name: s, secret: {secretName: s, defaultMode: 0400}}, {name: c, configMap: {name: s}}, `+tokenVolume+`]
containers: [`+box("app", stays, `securityContext: {runAsUser: 1000}, volumeMounts: [{name: s, mountPath: /c/in}, {name: c, mountPath: /c},
  {name: c, mountPath: /fixed, subPath: a}, {name: kube-api-access-x, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}]`)+"]")
	options := func(token string, data map[string]string) plan.Options {
		opts := withData(data)
		opts.Sources.Tokens = map[string]string{"": token}
		return opts
	}
	p := h.start(t, spec, options("first", map[string]string{"a": "1", "-gone": "2"}))
	p.awaitRunning(t, "app")
	const read = `cd /c; echo $(ls -A . in | grep -v '^\.\.') $(cat a in/a /fixed /var/run/secrets/kubernetes.io/serviceaccount/token) $(stat -Lc %a:%g in/a)`
	assert.Equal(t, ".: -gone a in in: -gone a 111first 440:2000\n", p.sh(t, "app", read))

	require.NoError(t, h.ReplaceFiles(t.Context(), p.id, p.plan.Volumes))
	nomadAPI := agent{&servers.Nomad{Addr: h.cfg.Address}}
	gate := nomadAPI.call(t, http.MethodGet, "/v1/var/"+podjob.GatePath(podjob.JobID(p.id)))
	assert.Contains(t, gate, "|"+podjob.Helper+"|", "files that are the same start no helper")

	spec.Spec.Containers[0].Image = "busybox:1"
	next := h.plan(t, spec, options("second", map[string]string{"a": "3", ".new": "4"})).plan
	eventually(t, "the helper to take the files", func() bool {
		err := h.ReplaceFiles(t.Context(), p.id, next.Volumes)
		if podbridge.KindOf(err) != podbridge.ErrTransient {
			require.NoError(t, err)
		}
		return err == nil
	})
	const fresh = ".: .new a in in: .new a 331second 440:2000\n"
	eventually(t, "the new files", func() bool { return p.sh(t, "app", read) == fresh })

	require.NoError(t, h.Update(t.Context(), next))
	p.await(t, "on the new image", func() bool { return p.container("app").Image == "busybox:1" && p.container("app").State.Running != nil })
	assert.EqualValues(t, 1, p.container("app").RestartCount)
	assert.Equal(t, fresh, p.sh(t, "app", read), "a restart keeps the new files")
}

// The pod has the shape of most charts, and runs as it would on a Nomad whose tasks must not watch Variables.
func TestLabHardenedPod(t *testing.T) {
	const image = "registry.lab/nomad/nonroot:1"
	lab.Require(t).PushImage(t, image, lab.Image{Layers: []string{lab.BusyboxLayer()}, User: "1234"})
	const confined = "securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}, "
	const whole = confined + "volumeMounts: [{name: scratch, mountPath: /scratch}]"
	spec := parsePod(t, "hardened", `
subdomain: sub
securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}, sysctls: [{name: net/ipv4/ip_unprivileged_port_start, value: "80"}]}
volumes: [{name: scratch, emptyDir: {}}]
initContainers: [`+box("prepare", "echo prepared >/scratch/index.html", whole)+`]
containers:
- `+box("app", "touch /var/log/app/ok; httpd -p 8080 -h /tmp; "+stays, confined+`livenessProbe: {httpGet: {port: 8080}}, lifecycle: {postStart: {sleep: {seconds: 1}}}, volumeMounts: [
  {name: scratch, mountPath: /tmp/index.html, subPath: index.html}, {name: scratch, mountPath: /var/log/app, subPath: log/app}]`)+`
- `+box("other", stays, whole))
	for _, containers := range [][]v1.Container{spec.Spec.InitContainers, spec.Spec.Containers} {
		for i := range containers {
			containers[i].Image = image
		}
	}
	h := labHost(t, nomad.Config{Version: "2.0.5"})
	opts := withData(nil)
	opts.Sources.Images = map[string]plan.ImageFacts{image: {User: "1234"}}
	p := h.start(t, spec, opts)
	p.awaitRunning(t, "app")
	assert.Nil(t, p.container("other").State.Running)
	p.awaitRunning(t, "other")

	assert.Equal(t, "1234\nok\n80\nbusy\nbusy\n", p.sh(t, "other",
		`id -u; ls /scratch/log/app; cat /proc/sys/net/ipv4/ip_unprivileged_port_start; cd /scratch; (mv log x; mv log/app log/x) 2>&1 | grep -o busy`))
	assert.Equal(t, p.plan.HostsFile([]string{p.Status.PodIP}, ""), p.sh(t, "app", "cat /etc/hosts"))

	conn, err := h.Dial(t.Context(), p.id, backend.DialOptions{Port: 8080})
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
	require.NoError(t, err)
	answer, err := io.ReadAll(conn)
	require.NoError(t, err)
	assert.True(t, strings.HasSuffix(string(answer), "\r\n\r\nprepared\n"), string(answer))
	_, err = h.Dial(t.Context(), p.id, backend.DialOptions{Port: 8081})
	assert.Equal(t, podbridge.ErrUnreachable, podbridge.KindOf(err), err)

	eventually(t, "stats of both containers", func() bool {
		stats, err := h.Stats(t.Context(), p.id)
		require.NoError(t, err)
		return len(stats) == 2 && stats[0].Container == "app" && stats[0].WorkingSetBytes > 0
	})
	require.NoError(t, h.Delete(t.Context(), p.id, backend.DeleteOptions{}))
	all, err := h.List(t.Context())
	require.NoError(t, err)
	assert.Empty(t, all, "the tasks' own Variables are gone too")
}

// gRPC and TLS wait for an answer on a connection that stays open, so no byte may wait for a later one.
// The pod has no helper task, so this goes through a forwarder.
func TestLabDialCarriesAConversation(t *testing.T) {
	h := labHost(t, nomad.Config{})
	p := h.start(t, parsePod(t, "echo", "containers: ["+box("app", "nc -ll -p 8080 -e dd bs=4096 & "+stays, "")+"]"), withData(nil))
	p.awaitRunning(t, "app")
	var conn net.Conn
	eventually(t, "the port to accept", func() bool {
		var err error
		if conn, err = h.Dial(t.Context(), p.id, backend.DialOptions{Host: "localhost", Port: 8080}); err != nil {
			t.Log(err)
		}
		return err == nil
	})
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(lab.Patience)))
	for i := range 20 {
		sent := fmt.Appendf(nil, "\x00\xff%d", i)
		_, err := conn.Write(sent)
		require.NoError(t, err)
		got := make([]byte, len(sent))
		_, err = io.ReadFull(conn, got)
		require.NoError(t, err)
		require.Equal(t, sent, got)
	}
}

func TestLabLinkAtASubPath(t *testing.T) {
	p := labHost(t, nomad.Config{}).run(t, `
volumes: [{name: v}]
initContainers: [`+box("prepare", "ln -s / /v/a", "volumeMounts: [{name: v, mountPath: /v}]")+`]
containers: [`+box("app", stays, "volumeMounts: [{name: v, mountPath: /v, subPath: a/etc}]")+"]")
	p.await(t, "kept from starting", func() bool { return p.waitsFor("app", "CreateContainerConfigError") })
	assert.Contains(t, p.container("app").State.Waiting.Message, "symbolic link")
}

func TestLabMemoryEmptyDirOutlastsARestart(t *testing.T) {
	p := labHost(t, nomad.Config{}).run(t, `
restartPolicy: OnFailure
volumes: [{name: v, emptyDir: {medium: Memory}}]
containers: [`+box("app", "[ -e /v/tried ] || { touch /v/tried; echo once >/dev/termination-log; exit 1; }", "volumeMounts: [{name: v, mountPath: /v}]")+"]")
	p.awaitPhase(t, v1.PodSucceeded)
	assert.EqualValues(t, 1, p.container("app").RestartCount)
	assert.Equal(t, []string{"once\n", ""}, []string{p.container("app").LastTerminationState.Terminated.Message, p.exit(t, "app").Message})
}

func TestLabMistypedCommand(t *testing.T) {
	p := labHost(t, nomad.Config{}).run(t, "containers: [{name: app, image: '"+lab.Busybox+"', command: [/bin/nope]}]")
	p.await(t, "tried again", func() bool { return p.waitsFor("app", "CrashLoopBackOff") && p.container("app").RestartCount > 0 })
	assert.Equal(t, "StartError", p.container("app").LastTerminationState.Terminated.Reason)
}

func TestLabImageThatComesLate(t *testing.T) {
	h, image := labHost(t, nomad.Config{}), fmt.Sprint("registry.lab/nomad/late:", time.Now().UnixNano())
	p := h.run(t, "restartPolicy: Never\ncontainers: [{name: app, image: '"+image+"', command: ['true']}]")
	p.await(t, "backing off", func() bool { return p.waitsFor("app", "ImagePullBackOff") })
	assert.Equal(t, v1.PodPending, p.Status.Phase)
	w, err := h.Get(t.Context(), p.id)
	require.NoError(t, err)
	require.NotEmpty(t, w.Pulls)
	assert.Equal(t, backend.PullFailed, w.Pulls[len(w.Pulls)-1].Stage)

	lab.Require(t).PushImage(t, image, lab.Image{Layers: []string{lab.BusyboxLayer()}})
	p.awaitPhase(t, v1.PodSucceeded)
	assert.Zero(t, p.container("app").RestartCount)
}

func TestLabOutOfMemory(t *testing.T) {
	p := labHost(t, nomad.Config{}).run(t, "restartPolicy: Never\ncontainers: ["+box("app", "exec dd if=/dev/zero of=/dev/null bs=64M", "resources: {limits: {memory: 16Mi}}")+"]")
	p.awaitPhase(t, v1.PodFailed)
	assert.Equal(t, "OOMKilled 137", fmt.Sprint(p.exit(t, "app").Reason, " ", p.exit(t, "app").ExitCode))
}
