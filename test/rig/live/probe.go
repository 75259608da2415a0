package live

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/internal/retry"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

const (
	probeCluster = "podbridge-live"
	probeTime    = 10 * time.Minute
)

// A Probe tries one thing that the back end assumes of the service.
type Probe struct {
	// Claim is the assumption, as a sentence.
	Claim string
	// Try returns nil if the claim holds, and otherwise what [Differs] or [Untried] returns.
	// Any other error means that the probe has failed.
	Try func(context.Context, *Trial) error
}

// A verdict is an answer of a probe other than "confirmed".
type verdict struct{ word, detail string }

func (v verdict) Error() string { return v.detail }

// Differs says what the service does in place of the claim.
func Differs(format string, args ...any) error {
	return verdict{"DIFFERS", fmt.Sprintf(format, args...)}
}

// Untried says why the claim can't be tried with this account.
func Untried(format string, args ...any) error {
	return verdict{"untried", fmt.Sprintf(format, args...)}
}

// Expect returns nil if got is want, and otherwise says that it differs.
func Expect(what, got, want string) error {
	if got != want {
		return Differs("%s is %q, not %q", what, got, want)
	}
	return nil
}

func (r *run) probes(ctx context.Context) error {
	r.printf("\nThe unconfirmed points\n")
	failures := 0
	for _, probe := range r.service.Probes {
		if ctx.Err() != nil {
			break
		}
		err := r.try(ctx, probe)
		v := verdict{word: "confirmed"}
		if err != nil && !errors.As(err, &v) {
			v = verdict{"FAILED", err.Error()}
			failures++
		}
		r.printf("%-9s  %s\n", v.word, probe.Claim)
		if v.detail != "" {
			r.printf("%-9s  %s\n", "", v.detail)
		}
	}
	if failures > 0 {
		return fmt.Errorf("%d probes could not be carried out", failures)
	}
	return nil
}

// try gives a probe a node of its own, and empties that at once, since the account pays by the second.
func (r *run) try(ctx context.Context, probe Probe) error {
	ctx, cancel := context.WithTimeout(ctx, probeTime)
	defer cancel()
	node := podbridge.Identity{Cluster: probeCluster, Node: "live-" + strings.ToLower(rand.Text()[:8])}
	client, err := r.service.Connect(node.Cluster, node.Node)
	if err := errors.Join(err, r.journal.add(node)); err != nil {
		return err
	}
	err = probe.Try(ctx, &Trial{Client: client, Cluster: node.Cluster, Node: node.Node, run: r})
	_ = r.empty(ctx, node, nil) // The clean-up tries again.
	return err
}

// A Trial is one probe's node. All workloads of the node are removed afterwards.
type Trial struct {
	// Client serves the node. A probe may replace it with one that has other settings.
	Client        backend.Backend
	Cluster, Node string
	// Sources are for the probe's pods.
	Sources plan.Sources
	run     *run
}

// Plan plans a pod from the YAML of its spec, with every refusal waived that can be. By
// default the pod never restarts, and its containers have the image busybox.
func (t *Trial) Plan(spec string) (*plan.Plan, error) {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "probe", UID: types.UID(strings.ToLower(rand.Text()))},
		Spec: v1.PodSpec{
			NodeName: t.Node, RestartPolicy: v1.RestartPolicyNever, DNSPolicy: v1.DNSDefault,
			TerminationGracePeriodSeconds: ptr.To(int64(1)), AutomountServiceAccountToken: ptr.To(false),
		},
	}
	if err := yaml.UnmarshalStrict([]byte(spec), &pod.Spec); err != nil {
		return nil, err
	}
	for _, containers := range [][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			if containers[i].Image == "" {
				containers[i].Image = "busybox"
			}
		}
	}
	opts := plan.Options{Sources: t.Sources, Node: plan.Node{Cluster: t.Cluster, Name: t.Node}}
	if prepare := t.run.service.Harness.Prepare; prepare != nil {
		prepare(pod, &opts)
	}
	opts.Policy.Decide = func(podbridge.Finding) podbridge.Decision { return podbridge.Allow }
	p, err := plan.New(pod, opts)
	if err != nil {
		return nil, err
	}
	return p, t.run.journal.add(p.Identity)
}

// Start plans and creates a pod, and waits until its first app container has run or can't.
// The scripts are for a stand-in, which is told to play them.
func (t *Trial) Start(ctx context.Context, spec string, scripts ...conformance.Script) (backend.Workload, error) {
	p, err := t.Plan(spec)
	if err == nil {
		_, err = t.Client.Create(ctx, p)
	}
	if err == nil {
		err = t.Play(ctx, p.Identity, scripts...)
	}
	if err != nil {
		return backend.Workload{}, err
	}
	return t.Await(ctx, p.Identity, func(w backend.Workload) bool {
		state := Container(w, p.Containers[0].Name).State
		return state == status.Running || state == status.Exited || w.Observation.Outcome != status.Active
	})
}

// Play has a stand-in do what containers' commands would. On the real service it does nothing.
func (t *Trial) Play(ctx context.Context, id podbridge.Identity, scripts ...conformance.Script) error {
	if t.run.Play == nil {
		return nil
	}
	for _, script := range scripts {
		if err := t.poll(ctx, func(context.Context) (bool, error) { return t.run.Play(id, script) == nil, nil }); err != nil {
			return err
		}
	}
	return nil
}

// Await reads a workload until done reports true.
func (t *Trial) Await(ctx context.Context, id podbridge.Identity, done func(backend.Workload) bool) (w backend.Workload, err error) {
	err = t.poll(ctx, func(ctx context.Context) (bool, error) {
		var err error
		w, err = t.Client.Get(ctx, id)
		if podbridge.KindOf(err) == podbridge.ErrNotFound { // A service may list a new workload late.
			return false, nil
		}
		return err == nil && done(w), err
	})
	return w, err
}

// Sleep gives the real service time to do something. A stand-in needs none.
func (t *Trial) Sleep(ctx context.Context, d time.Duration) {
	if t.run.Play == nil {
		retry.Sleep(ctx, d)
	}
}

func (t *Trial) poll(ctx context.Context, done func(context.Context) (bool, error)) error {
	return retry.Poll(ctx, backend.RetryPolicy{MinDelay: 10 * time.Millisecond, MaxDelay: 2 * time.Second}, done)
}

// Exec runs a command in a container, and returns its output and its exit code.
func (t *Trial) Exec(ctx context.Context, id podbridge.Identity, container string, argv ...string) (string, int, error) {
	execer, can := t.Client.(backend.Execer)
	if !can {
		return "", 0, Untried("the client has no exec")
	}
	var out strings.Builder
	code, err := execer.Exec(ctx, id, container, argv, backend.Streams{Stdout: &out, Stderr: &out})
	return out.String(), code, err
}

// Log returns a container's log.
func (t *Trial) Log(ctx context.Context, id podbridge.Identity, container string) (string, error) {
	logger, can := t.Client.(backend.Logger)
	if !can {
		return "", Untried("the client has no logs")
	}
	log, err := logger.Logs(ctx, id, container, backend.LogOptions{})
	if err != nil {
		return "", err
	}
	defer log.Close()
	text, err := io.ReadAll(log)
	return string(text), err
}

// Container returns what a workload says of one container, which is nothing if it leaves that out.
func Container(w backend.Workload, name string) status.Container {
	for _, c := range w.Observation.Containers {
		if c.Name == name {
			return c
		}
	}
	return status.Container{}
}
