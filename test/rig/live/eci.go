package live

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// eciCloud holds the settings from the ECI_ variables.
type eciCloud struct{ cfg eciclient.Config }

func openECI(getenv func(string) string) (Service, error) {
	cfg, err := eciclient.ConfigFromEnv(getenv)
	if err != nil {
		return Service{}, err
	}
	// Without a network of the user's, ECI would create one that nothing removes.
	if len(cfg.Translate.VSwitches) == 0 || cfg.Translate.SecurityGroup == "" || cfg.Credentials == nil {
		return Service{}, podbridge.Errorf(podbridge.ErrInvalid, "set ECI_ACCESS_KEY, ECI_SECRET_KEY, ECI_VSWITCH and ECI_SECURITY_GROUP")
	}
	keys, err := cfg.Credentials(context.Background()) // They come from the variables.
	if err != nil {
		return Service{}, err
	}
	e := eciCloud{cfg}
	return Service{
		Creates: "In the region " + cfg.Region + " it makes about 100 container groups of the image busybox, up to 41 at a time. " +
			"Each has 0.25 vCPU and 0.5 GiB, or up to 0.5 vCPU and 1 GiB, and one address of your vSwitch. It makes no disk and no public address, " +
			"so the vSwitch needs a NAT gateway. For an account's first group, ECI adds its service-linked role, which stays.",
		Connect: func(cluster, node string) (backend.Backend, error) { return e.connect(cluster, node) },
		Harness: conformance.Harness{
			Prepare: func(_ *v1.Pod, opts *plan.Options) {
				opts.Node.DefaultResources = v1.ResourceList{v1.ResourceCPU: resource.MustParse("10m"), v1.ResourceMemory: resource.MustParse("32Mi")}
			},
			Busybox: true, PageSize: 20, Timeout: 10 * time.Minute, Cannot: []conformance.Ability{conformance.Stop},
		},
		Private: slices.Concat(cfg.Translate.VSwitches,
			[]string{keys.AccessKeyID, keys.AccessKeySecret, keys.SecurityToken, cfg.Translate.SecurityGroup, cfg.Translate.ResourceGroup, cfg.Translate.LauncherImage}),
		Probes: slices.Concat(eciProcessProbes(), eciMachineProbes(), e.clientProbes()),
	}, nil
}

func (e eciCloud) connect(cluster, node string) (*eciclient.Client, error) {
	e.cfg.Cluster, e.cfg.Node = cluster, node
	return eciclient.New(e.cfg)
}

// eciApp returns the spec of a container "app" that runs shell text, with more members.
func eciApp(script, members string) string {
	quoted, _ := json.Marshal(script) // A string always marshals.
	return fmt.Sprintf("{name: app, command: [sh, -c, %s, sh], %s}", quoted, members)
}

// eciItems returns n items of a list, in which # stands for the item's number.
func eciItems(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i+1))
	}
	return strings.Join(items, ", ")
}

// eciEnds runs a pod until its container "app" has ended, which a stand-in is told that it does
// with this script. A request that ECI rejects is an answer too.
func eciEnds(ctx context.Context, t *Trial, spec string, script conformance.Script) (backend.Workload, error) {
	script.Container, script.Exits = "app", true
	w, err := t.Start(ctx, spec, script)
	if kind := podbridge.KindOf(err); kind == podbridge.ErrInvalid || kind == podbridge.ErrDenied {
		return w, Differs("ECI rejects the request: %v", err)
	}
	if err != nil {
		return w, err
	}
	return t.Await(ctx, w.Identity, func(w backend.Workload) bool {
		return Container(w, "app").State == status.Exited || w.Observation.Outcome != status.Active
	})
}

// eciPrints returns a probe of what the container "app" prints.
func eciPrints(spec, want string) func(context.Context, *Trial) error {
	return func(ctx context.Context, t *Trial) error {
		t.Sources.ConfigMaps = []*v1.ConfigMap{
			{ObjectMeta: metav1.ObjectMeta{Name: "small"}, Data: map[string]string{"a": "a"}},
			{ObjectMeta: metav1.ObjectMeta{Name: "large"}, BinaryData: map[string][]byte{"a": make([]byte, 30_000), "b": make([]byte, 30_000)}},
		}
		w, err := eciEnds(ctx, t, spec, conformance.Script{Output: want + "\n"})
		if err != nil {
			return err
		}
		if Container(w, "app").State != status.Exited {
			return Differs("the container did not run: %s: %s", w.Observation.Reason, w.Observation.Message)
		}
		log, err := t.Log(ctx, w.Identity, "app")
		if err != nil {
			return err
		}
		return Expect("the output", strings.TrimSpace(log), want)
	}
}

func eciAppPrints(script, members, want string) func(context.Context, *Trial) error {
	return eciPrints("containers: ["+eciApp(script, members)+"]", want)
}

func eciMountPrints(volume, script, want string) func(context.Context, *Trial) error {
	return eciPrints("{volumes: [{name: v, "+volume+"}], containers: ["+eciApp(script, "volumeMounts: [{name: v, mountPath: /v}]")+"]}", want)
}

func eciProcessProbes() []Probe {
	long := strings.Repeat("x", 1000)
	return []Probe{
		{"With the present setting of ECI_EXPANSION, $$ arrives as it is.", eciAppPrints(`echo "$1"`, "args: [$$$$]", "$$")},
		{"ECI expands a reference to the pod's IP inside other text.", eciAppPrints(`[ "$1" = "at-$IP" ] && echo expanded`,
			"args: [at-$(IP)], env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]", "expanded")},
		{"An empty word keeps its place.", eciAppPrints("echo $#", "args: [a, '', c]", "3")},
		{"A container may have more than 10 arguments.", eciAppPrints("echo $#", "args: ["+eciItems(100, "a")+"]", "100")},
		{"A command may have more than 20 words.", eciPrints("containers: [{name: app, command: [sh, -c, 'echo $#', sh, "+eciItems(50, "a")+"]}]", "50")},
		{"A word of a command may have more than 256 characters.", eciAppPrints("v="+long+"; echo ${#v}", "", "1000")},
		{"An env value may have more than 256 characters.", eciAppPrints("echo ${#V}", "env: [{name: V, value: "+long+"}]", "1000")},
		{"A variable's name may have a dot.", eciPrints("containers: [{name: app, command: [printenv, a.b], env: [{name: a.b, value: c}]}]", "c")},
		{"A group may have more than 20 containers.", eciPrints("containers: ["+eciApp("echo ran", "")+", "+eciItems(20, "{name: c#, command: ['true']}")+"]", "ran")},
		{"A file's mode is a decimal number.", eciMountPrints("configMap: {name: small, defaultMode: 0750}", "stat -Lc %a /v/a", "750")},
		{"The limits on files count their bytes, and not their base64.", eciMountPrints("configMap: {name: large}", "cat /v/a /v/b | wc -c", "60000")},
		{"An emptyDir takes the medium Memory, and a size with a unit.", eciMountPrints("emptyDir: {medium: Memory, sizeLimit: 64Mi}",
			`df -Pk /v | awk 'NR == 2 { print $1, $2 }'`, "tmpfs 65536")},
	}
}

func eciMachineProbes() []Probe {
	return []Probe{
		{"DNS settings are added to those of the VPC.", eciPrints("{dnsConfig: {searches: [probe.test]}, containers: ["+
			eciApp("grep -q ^nameserver /etc/resolv.conf && grep -o probe.test /etc/resolv.conf", "")+"]}", "probe.test")},
		{"A capability other than NET_ADMIN can be added.", eciAppPrints(`awk '/^CapEff/ { print substr($2, 12, 1) }' /proc/self/status | grep -c '[89a-f]'`,
			"securityContext: {capabilities: {add: [SYS_PTRACE]}}", "1")},
		{"A privileged container runs, in its machine's cgroup namespace.", eciAppPrints(`grep -q ':/.' /proc/self/cgroup && echo shared`, "securityContext: {privileged: true}", "shared")},
		{"A kernel setting that the manual does not list can be set.", eciPrints("{securityContext: {sysctls: [{name: kernel.shm_rmid_forced, value: '1'}]}, containers: ["+
			eciApp("cat /proc/sys/kernel/shm_rmid_forced", "")+"]}", "1")},
		{"The containers share one writable /etc/hosts.", eciPrints("containers: ["+eciApp("sleep 30; grep -o -m 1 added.test /etc/hosts", "")+
			", {name: writer, command: [sh, -c, 'for i in `seq 40`; do echo 192.0.2.7 added.test >>/etc/hosts; sleep 1; done']}]", "added.test")},
		{"With shareProcessNamespace, killall sleep does not end the sandbox.", eciPrints("{shareProcessNamespace: true, containers: ["+
			eciApp("/bin/sleep 30 & /bin/sleep 2; killall sleep 2>/dev/null; /bin/sleep 8; echo alive", "")+"]}", "alive")},
		{"A missing image holds up only its own container.", eciPrints("containers: ["+eciApp("echo ran", "")+", {name: absent, image: 'busybox:no-such-tag'}]", "ran")},
		{"A command that can't start ends with the code 128.", eciStartError},
		{"A job's sidecar is killed at the end, and the job succeeds.", eciJobSidecar},
	}
}

func (e eciCloud) clientProbes() []Probe {
	untried := func(why string) func(context.Context, *Trial) error {
		return func(context.Context, *Trial) error { return Untried("%s", why) }
	}
	return []Probe{
		{"Exec carries any bytes both ways, and keeps stderr apart.", eciExecBytes},
		{"Exec gives a terminal.", eciExecTerminal},
		{"Exec takes a word of more than 256 characters.", eciExecLongWord},
		{"The launcher confines a container, and what exec runs in it.", e.launcher},
		{"FallbackToLogsOnError means what it does on a kubelet.", e.messageFromLogs},
		{"A missing hostPath directory is made.", untried("it takes an account on ECI's allow list")},
		{"A limit on bandwidth is in bits per second.", untried("it takes a server to measure against")},
		{"A pod that does not fit its instance type is rejected.", untried("it would be charged for a larger machine")},
		{"InvalidParameter.ValueExceeded names vCPUs when their quota is used up.", untried("it would use up the quota")},
		{"RISK.RISK_CONTROL_REJECTION concerns the account, and Throttling can end a group's scheduling.", untried("neither can be brought about")},
	}
}

func eciStartError(ctx context.Context, t *Trial) error {
	w, err := eciEnds(ctx, t, "containers: [{name: app, command: [/opt/no-such-program]}]", conformance.Script{ExitCode: 128})
	if exit := Container(w, "app").Exit; err == nil && (exit.Code == nil || *exit.Code != 128) {
		return Differs("it has another code, and the reason %q", exit.Reason)
	}
	return err
}

func eciJobSidecar(ctx context.Context, t *Trial) error {
	w, err := eciEnds(ctx, t, "{initContainers: [{name: side, restartPolicy: Always, command: [sleep, '600']}], containers: [{name: app, command: ['true']}]}", conformance.Script{})
	if err != nil {
		return err
	}
	t.Sleep(ctx, time.Minute)
	if w, err = t.Client.Get(ctx, w.Identity); err == nil && w.Observation.Outcome != status.Ended {
		return Differs("a minute later the group has not succeeded")
	}
	return err
}

// eciExec runs a command in a new container, and returns its stdout and its stderr.
func eciExec(ctx context.Context, t *Trial, members string, streams backend.Streams, argv ...string) (stdout, stderr string, _ error) {
	w, err := t.Start(ctx, "containers: [{name: app, command: [sleep, '600'], "+members+"}]", conformance.Script{Container: "app"})
	if err != nil {
		return "", "", err
	}
	var out, errOut strings.Builder
	streams.Stdout, streams.Stderr = &out, &errOut
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if code, err := t.Client.(backend.Execer).Exec(ctx, w.Identity, "app", argv, streams); err != nil || code != 0 {
		return "", "", Differs("the command gave the code %d and the error %v", code, err)
	}
	return out.String(), errOut.String(), nil
}

func eciExecBytes(ctx context.Context, t *Trial) error {
	var data []byte
	for b := range 256 {
		data = append(data, byte(b))
	}
	stdout, stderr, err := eciExec(ctx, t, "", backend.Streams{Stdin: bytes.NewReader(data)}, "sh", "-c", "cat; printf apart >&2")
	if err != nil {
		return err
	}
	return Expect("the output", stdout+"|"+stderr, string(data)+"|apart")
}

func eciExecTerminal(ctx context.Context, t *Trial) error {
	stdout, _, err := eciExec(ctx, t, "", backend.Streams{Stdin: strings.NewReader("echo $((6 * 7)) $(tty); exit 0\n"), TTY: true}, "sh")
	if err == nil && !strings.Contains(stdout, "42 /dev/") {
		return Differs("the screen shows %q", stdout)
	}
	return err
}

func eciExecLongWord(ctx context.Context, t *Trial) error {
	stdout, _, err := eciExec(ctx, t, "", backend.Streams{}, "sh", "-c", "echo ${#0}", strings.Repeat("x", 1700))
	if err != nil {
		return err
	}
	return Expect("its length", stdout, "1700\n")
}

func (e eciCloud) launcher(ctx context.Context, t *Trial) error {
	if e.cfg.Translate.LauncherImage == "" {
		return Untried("ECI_LAUNCHER_IMAGE is not set")
	}
	const hardened = "securityContext: {allowPrivilegeEscalation: false, seccompProfile: {type: RuntimeDefault}, capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}"
	stdout, _, err := eciExec(ctx, t, hardened, backend.Streams{}, "awk", "/^(CapEff|NoNewPrivs|Seccomp):/ { print $2 }", "/proc/1/status", "/proc/self/status")
	if err != nil {
		return err
	}
	return Expect("CapEff, NoNewPrivs and Seccomp of both", stdout, strings.Repeat("0000000000000400\n1\n2\n", 2))
}

// messageFromLogs sets the parameter itself, since a node leaves this to the host.
func (e eciCloud) messageFromLogs(ctx context.Context, t *Trial) (err error) {
	e.cfg.Mutate = func(_ podbridge.Identity, req *eci.Request) error {
		req.Set("Container.1.TerminationMessagePolicy", string(v1.TerminationMessageFallbackToLogsOnError))
		return nil
	}
	if t.Client, err = e.connect(t.Cluster, t.Node); err != nil {
		return err
	}
	w, err := eciEnds(ctx, t, "containers: ["+eciApp("echo why; exit 1", "")+"]", conformance.Script{Output: "why\n", ExitCode: 1})
	if err != nil {
		return err
	}
	return Expect("the message", Container(w, "app").Exit.TerminationMessage, "why\n")
}
