package live

import (
	"cmp"
	"context"
	"net/url"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
	"github.com/podbridge/podbridge/zun"
	"github.com/podbridge/podbridge/zun/zunclient"
)

const zunPatience = 5 * time.Minute

// zunCloud holds the settings from an openrc file.
type zunCloud struct{ cfg zunclient.Config }

func openZun(getenv func(string) string) (Service, error) {
	cfg, err := zunclient.ConfigFromEnv(getenv)
	if err != nil {
		return Service{}, err
	}
	z := zunCloud{cfg}
	return Service{
		Creates: "In the OpenStack project it makes about 60 plain containers and 3 capsules of the image busybox, a few at a time. " +
			"Each has a Neutron port, and takes at most 0.1 CPU and 512 MiB. It makes no volume and no floating address. " +
			"If a capsule fails, Zun may leave part of it on its host, and a warning then says how the cloud's operator can remove that.",
		Connect: func(cluster, node string) (backend.Backend, error) {
			return z.connect(cluster, node, func(cfg *zunclient.Config) {
				// The suite expects the abilities of plain containers.
				cfg.Translate.PlainContainers, cfg.Translate.CapsulesOnly = true, false
				// Its probes ask for this timeout, although their commands end at once.
				cfg.Translate.ExecTimeoutSeconds = int32(zunPatience / time.Second)
			})
		},
		Harness: conformance.Harness{
			// Zun attaches only to a container that has stdin.
			Prepare: func(pod *v1.Pod, _ *plan.Options) { pod.Spec.Containers[0].Stdin = true },
			Busybox: true, Timeout: zunPatience,
			Cannot: []conformance.Ability{conformance.InitContainers},
		},
		Private: z.private(),
		Probes: []Probe{
			{"A command of one word runs with neither the image's ENTRYPOINT nor its CMD.", zunOneWord},
			{"An uploaded file keeps its mode.", zunFileMode},
			{"Mounted files replace /etc/resolv.conf and /etc/hosts.", zunNameFiles},
			{"A restart keeps the container's address and its uploaded files.", zunRestart},
			{"A slow command with a % in it is reported as timed out.", z.slowCommand},
			{"The Docker driver drops an image's digest, so an image that was looked up runs by its tag.", z.digest},
			{"A capsule stays Running after its container has ended.", z.frozenCapsule},
			{"The Docker driver follows a capsule's pull policy only for administrators.", z.pullPolicy},
			{"The Docker driver leaves a capsule that declares a port in the default security group.", z.ports},
		},
	}, nil
}

func (z zunCloud) connect(cluster, node string, change func(*zunclient.Config)) (backend.Backend, error) {
	cfg := z.cfg
	cfg.Cluster, cfg.Node = cluster, node
	change(&cfg)
	return zunclient.New(cfg)
}

func (z zunCloud) private() []string {
	a := z.cfg.Auth
	private := []string{a.Password, a.Passcode, a.TokenID, a.ApplicationCredentialSecret, a.ApplicationCredentialID, a.UserID, a.Username}
	if a.Scope != nil {
		private = append(private, a.Scope.ProjectID)
	}
	for _, address := range []string{a.IdentityEndpoint, z.cfg.Endpoint} {
		if u, err := url.Parse(address); err == nil {
			private = append(private, u.Hostname())
		}
	}
	return private
}

// useCapsules has the trial's next pods become capsules.
func (z zunCloud) useCapsules(t *Trial) (err error) {
	t.Client, err = z.connect(t.Cluster, t.Node, func(cfg *zunclient.Config) {
		cfg.Translate.PlainContainers, cfg.Translate.CapsulesOnly = false, true
		cfg.Translate.Entrypoints = map[string][]string{"busybox": {}}
	})
	return err
}

const (
	zunSleeps = `name: app, command: [sleep, "600"]`
	zunMounts = zunSleeps + `, volumeMounts: [{name: files, mountPath: /files}]`
	zunVolume = `volumes: [{name: files, configMap: {name: files, defaultMode: 0640}}]`
)

var zunSources = plan.Sources{ConfigMaps: []*v1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Name: "files"}, Data: map[string]string{"key": "value"}}}}

// zunExpect runs a command in a pod's container, and compares its output.
func zunExpect(ctx context.Context, t *Trial, w backend.Workload, want string, argv ...string) error {
	out, _, err := t.Exec(ctx, w.Identity, "app", argv...)
	return cmp.Or(err, Expect("the output of "+strings.Join(argv, " "), out, want))
}

func zunOneWord(ctx context.Context, t *Trial) error {
	// With no argument, cat waits on its stdin.
	w, err := t.Start(ctx, `containers: [{name: app, command: [cat], stdin: true}]`)
	if err != nil {
		return err
	}
	if app := Container(w, "app"); app.State != status.Running {
		return Differs("the container ended (%s); if Zun's network driver is cni, set ZUN_NETWORK_DRIVER=cni", app.Exit.Message)
	}
	return zunExpect(ctx, t, w, "cat\x00", "cat", "/proc/1/cmdline")
}

func zunFileMode(ctx context.Context, t *Trial) error {
	t.Sources = zunSources
	w, err := t.Start(ctx, "{containers: [{"+zunMounts+"}], "+zunVolume+"}")
	if err != nil {
		return err
	}
	return zunExpect(ctx, t, w, "640\n", "stat", "-L", "-c", "%a", "/files/key")
}

func zunNameFiles(ctx context.Context, t *Trial) error {
	w, err := t.Start(ctx, "{containers: [{"+zunSleeps+"}], dnsPolicy: None, dnsConfig: {nameservers: [192.0.2.53]}, hostAliases: [{ip: 192.0.2.7, hostnames: [alias.test]}]}")
	if err != nil {
		return err
	}
	hosts, _, err := t.Exec(ctx, w.Identity, "app", "cat", "/etc/hosts")
	if err == nil && !strings.Contains(hosts, "192.0.2.7\talias.test\n") {
		return Differs("/etc/hosts lacks the alias")
	}
	return cmp.Or(err, zunExpect(ctx, t, w, "nameserver 192.0.2.53\n", "cat", "/etc/resolv.conf"))
}

func zunRestart(ctx context.Context, t *Trial) error {
	t.Sources = zunSources
	before, err := t.Start(ctx, "{restartPolicy: Always, containers: [{"+zunMounts+"}], "+zunVolume+"}")
	if err != nil {
		return err
	}
	client, id := t.Client.(*zunclient.Client), before.Identity
	if err := client.StopContainer(ctx, id, backend.Run{Container: "app"}, backend.StopOptions{}); err != nil {
		return err
	}
	if err := client.StartContainer(ctx, id, backend.Run{Container: "app", Restarts: 1}); err != nil {
		return err
	}
	after, err := t.Await(ctx, id, func(w backend.Workload) bool { return Container(w, "app").State == status.Running })
	switch {
	case err != nil:
		return err
	case after.Observation.HostIP != before.Observation.HostIP:
		return Differs("the address has changed")
	}
	return zunExpect(ctx, t, after, "value", "cat", "/files/key")
}

func (z zunCloud) slowCommand(ctx context.Context, t *Trial) (err error) {
	t.Client, err = z.connect(t.Cluster, t.Node, func(cfg *zunclient.Config) { cfg.Translate.CapsulesOnly = false })
	if err != nil {
		return err
	}
	w, err := t.Start(ctx, "containers: [{"+zunSleeps+"}]")
	if err != nil {
		return err
	}
	_, code, err := t.Exec(ctx, w.Identity, "app", "env", "DONE=100%", "sleep", "600")
	if err != nil || code != 124 {
		return Differs("the exit code is %d, and the error %v; the cloud's execute_timeout may not be Zun's default", code, err)
	}
	return nil
}

// digest asks for a digest that no image has.
func (z zunCloud) digest(ctx context.Context, t *Trial) (err error) {
	t.Client, err = z.connect(t.Cluster, t.Node, func(cfg *zunclient.Config) {
		cfg.Translate.CapsulesOnly = false
		cfg.MutatePlain = func(_ podbridge.Identity, req *zun.PlainRequest) error {
			req.Container.Image += "@sha256:" + strings.Repeat("0", 64)
			return nil
		}
	})
	if err != nil {
		return err
	}
	if _, err := t.Start(ctx, "containers: [{"+zunSleeps+"}]"); err != nil {
		return Differs("%v", err)
	}
	return nil
}

func (z zunCloud) frozenCapsule(ctx context.Context, t *Trial) error {
	if err := z.useCapsules(t); err != nil {
		return err
	}
	w, err := t.Start(ctx, `containers: [{name: app, command: [sleep, "20"]}]`, conformance.Script{Container: "app", Exits: true})
	if err != nil {
		return err
	}
	if w.Observation.Outcome == status.Failed {
		return Untried("the capsule failed: %s", w.Observation.Message)
	}
	t.Sleep(ctx, 3*time.Minute) // Zun refreshes statuses once a minute.
	if w, err = t.Client.Get(ctx, w.Identity); err == nil && Container(w, "app").State != status.Running {
		return Differs("its exit shows")
	}
	return err
}

const zunNeedsDocker = "it takes a cloud whose capsule_driver is docker, and ZUN_DRIVER=docker"

// pullPolicy asks never to pull a tag that a host is unlikely to have. A tag that does not exist
// would tell more, but a capsule that fails can leave its sandbox on the host.
func (z zunCloud) pullPolicy(ctx context.Context, t *Trial) error {
	if z.cfg.Translate.Driver != zun.Docker {
		return Untried(zunNeedsDocker)
	}
	if err := z.useCapsules(t); err != nil {
		return err
	}
	w, err := t.Start(ctx, "containers: [{name: app, image: 'busybox:1.35.0-uclibc', imagePullPolicy: Never}]")
	switch {
	case err != nil:
		return err
	case strings.Contains(w.Observation.Message, "pull policy of Never"):
		return Differs("it was followed, which is expected only if this user is an administrator")
	case w.Observation.Outcome == status.Failed:
		return Untried("the capsule failed: %s", w.Observation.Message)
	}
	return nil
}

// ports has a neighbour connect to a port that the capsule has not declared. The default group
// lets its members in, and the group that Zun makes opens only the declared port.
func (z zunCloud) ports(ctx context.Context, t *Trial) error {
	if z.cfg.Translate.Driver != zun.Docker {
		return Untried(zunNeedsDocker)
	}
	neighbour, err := t.Start(ctx, "containers: [{"+zunSleeps+"}]")
	if err := cmp.Or(err, z.useCapsules(t)); err != nil {
		return err
	}
	server, err := t.Start(ctx, `containers: [{name: app, command: [httpd, -f, -p, "8081"], ports: [{containerPort: 8080}]}]`)
	if err != nil {
		return err
	}
	if len(server.Observation.IPs) == 0 {
		return Untried("the capsule has no address: %s", server.Observation.Message)
	}
	t.Sleep(ctx, 10*time.Second)
	_, code, err := t.Exec(ctx, neighbour.Identity, "app", "nc", "-z", "-w", "3", server.Observation.IPs[0], "8081")
	if err == nil && code != 0 {
		return Differs("another pod can't reach a port that the capsule has not declared")
	}
	return err
}
