package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/web"
)

var checks = []check{
	{"list", checkList},
	{"token", checkToken},
	{"node", checkNode},
	{"not-found", checkNotFound},
	{"create", checkCreate},
	{"create-twice", checkCreateTwice},
	{"update", checkUpdate},
	{"namesake", checkNamesake},
	{"exit-codes", checkExitCodes},
	{"command-and-env", checkCommandAndEnv},
	{"init-containers", checkInitContainers},
	{"restarts", checkRestarts},
	{"logs", checkLogs},
	{"changes", checkChanges},
	{"delete", checkDelete},
}

func checkList(ctx context.Context, s *session) error {
	_, err := s.GetPods(ctx)
	return err
}

func checkToken(ctx context.Context, s *session) error {
	if s.Token == "" {
		return skip("WEB_ENDPOINT_TOKEN is not set")
	}
	for _, c := range []struct{ token, what string }{{"", "no token"}, {"brokercheck-wrong-token", "a wrong token"}} {
		cfg := s.Config
		cfg.Token = c.token
		client, err := web.New(cfg)
		if err != nil {
			return err
		}
		if _, err := client.GetPods(ctx); podbridge.KindOf(err) != podbridge.ErrDenied {
			return errors.Join(fmt.Errorf("want 401 or 403 from /getPods with %s", c.what), err)
		}
	}
	return nil
}

func checkNode(ctx context.Context, s *session) error {
	capacity, err := s.Capacity(ctx)
	if err != nil {
		return optional(err)
	}
	if capacity.Cpu().Sign() <= 0 || capacity.Memory().Sign() <= 0 || capacity.Pods().Sign() <= 0 {
		return fmt.Errorf("/capacity is %s; the scheduler needs cpu, memory and pods", asJSON(capacity))
	}
	if _, err := s.NodeAddresses(ctx); err != nil {
		return err
	}
	return s.eventually(ctx, func() (bool, error) {
		conditions, err := s.NodeConditions(ctx)
		if err != nil || slices.ContainsFunc(conditions, func(c v1.NodeCondition) bool { return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue }) {
			return true, err
		}
		return false, fmt.Errorf("/nodeConditions is %s; want Ready with the status True", asJSON(conditions))
	})
}

func checkNotFound(ctx context.Context, s *session) error {
	pod := s.pod(staysUp)
	if _, err := s.GetPod(ctx, pod.Namespace, pod.Name); !notFound(err) {
		return errors.Join(errors.New("want 404 from /getPod for a pod that does not exist"), err)
	}
	if _, err := s.GetPodStatus(ctx, pod.Namespace, pod.Name); !notFound(err) {
		return errors.Join(errors.New("want 404 from /getPodStatus for a pod that does not exist"), err)
	}
	return s.delete(ctx, pod)
}

// wantListed fails unless /getPods holds the pod that many times.
func (s *session) wantListed(ctx context.Context, pod *v1.Pod, times int) error {
	return s.eventually(ctx, func() (bool, error) {
		pods, err := s.GetPods(ctx)
		pods = slices.DeleteFunc(pods, func(p *v1.Pod) bool { return p.Namespace != pod.Namespace || p.Name != pod.Name || p.UID != pod.UID })
		if err == nil && len(pods) != times {
			err = fmt.Errorf("/getPods holds the pod's namespace, name and UID %d times; want %d", len(pods), times)
		}
		return err == nil, err
	})
}

func checkCreate(ctx context.Context, s *session) error {
	pod := s.pod(staysUp)
	ready := func(st *v1.PodStatus) bool {
		condition := podspec.Condition(st, v1.PodReady)
		return running(st) && app(st).Ready && condition != nil && condition.Status == v1.ConditionTrue
	}
	if _, err := s.create(ctx, pod, "status.phase Running, a container that is ready, and the condition Ready", ready); err != nil {
		return err
	}
	held, err := s.GetPod(ctx, pod.Namespace, pod.Name)
	if err != nil {
		return err
	}
	if held.UID != pod.UID {
		return fmt.Errorf("/getPod gives metadata.uid %q; want %q", held.UID, pod.UID)
	}
	if _, err := s.GetPod(ctx, pod.Namespace+"-other", pod.Name); !notFound(err) {
		return errors.Join(errors.New("want 404 from /getPod for the pod's name in another namespace"), err)
	}
	return s.wantListed(ctx, pod, 1)
}

func checkCreateTwice(ctx context.Context, s *session) error {
	again := func(pod *v1.Pod, first func(context.Context, *v1.Pod) (*v1.PodStatus, error)) error {
		st, err := first(ctx, pod)
		if err != nil {
			return err
		}
		if err := s.CreatePod(ctx, pod); err != nil {
			return fmt.Errorf("want 2xx or 409 from a second /createPod: %w", err)
		}
		if err := s.unchanged(ctx, pod, st, "a second /createPod"); err != nil {
			return err
		}
		return s.wantListed(ctx, pod, 1)
	}
	if err := again(s.pod(staysUp), s.start); err != nil {
		return err
	}
	return again(s.pod("exit 0"), s.finish)
}

func checkUpdate(ctx context.Context, s *session) error {
	pod := s.pod(staysUp)
	st, err := s.start(ctx, pod)
	if err != nil {
		return err
	}
	pod.Labels = map[string]string{"brokercheck": "updated"}
	if err := s.UpdatePod(ctx, pod); err != nil {
		return optional(err)
	}
	return s.unchanged(ctx, pod, st, "an /updatePod that adds a label")
}

func checkNamesake(ctx context.Context, s *session) error {
	pod := s.pod(staysUp)
	st, err := s.start(ctx, pod)
	if err != nil {
		return err
	}
	earlier := terminating(pod)
	earlier.UID, earlier.CreationTimestamp.Time = newUID(), pod.CreationTimestamp.Add(-time.Hour)
	if err := s.DeletePod(ctx, earlier); err != nil && !notFound(err) {
		return err
	}
	return s.unchanged(ctx, pod, st, "a /deletePod with another metadata.uid")
}

func checkExitCodes(ctx context.Context, s *session) error {
	for _, want := range []struct {
		code  int32
		phase v1.PodPhase
	}{{0, v1.PodSucceeded}, {3, v1.PodFailed}} {
		st, err := s.finish(ctx, s.pod(fmt.Sprint("exit ", want.code)))
		if err != nil {
			return err
		}
		if st.Phase != want.phase || !exitedWith(app(st), want.code) {
			return fmt.Errorf("want status.phase %s and state.terminated.exitCode %d, but %s", want.phase, want.code, describe(st))
		}
	}
	return nil
}

func checkCommandAndEnv(ctx context.Context, s *session) error {
	// A kubelet expands $(VAR) in the script too, so that has none. The exit code names what is wrong.
	pod := s.pod(`test "$#" = 3 && test "$1" = "two words" || exit 10
test "$WHO" = world && test "${EMPTY-unset}" = "" || exit 11
test "$GREETING" = "hello, world" && test "$2" = world || exit 12
test "$3" = '$'"(WHO)" || exit 13`)
	c := &pod.Spec.Containers[0]
	c.Args = []string{"sh", "two words", "$(WHO)", "$$(WHO)"}
	c.Env = []v1.EnvVar{{Name: "WHO", Value: "world"}, {Name: "EMPTY"}, {Name: "GREETING", Value: "hello, $(WHO)"}}
	st, err := s.finish(ctx, pod)
	if err != nil {
		return err
	}
	for code, problem := range map[int32]string{
		10: "args: they did not follow the command as they are",
		11: "env: a variable is missing or changed",
		12: "args or env: $(VAR) was not expanded",
		13: "args: $$(VAR) must arrive as $(VAR), and not be expanded again",
	} {
		if exitedWith(app(st), code) {
			return errors.New("spec.containers[0]." + problem)
		}
	}
	if !exitedWith(app(st), 0) {
		return fmt.Errorf("spec.containers[0].command: want it to run and exit with 0, but %s", describe(st))
	}
	return nil
}

func checkInitContainers(ctx context.Context, s *session) error {
	for _, code := range []int32{0, 2} {
		pod := s.pod("exit 0")
		pod.Spec.InitContainers = s.pod(fmt.Sprint("exit ", code)).Spec.Containers
		pod.Spec.InitContainers[0].Name = "first"
		st, err := s.finish(ctx, pod)
		if err != nil {
			return optional(err)
		}
		passed := code == 0
		if !exitedWith(named(st.InitContainerStatuses, "first"), code) || (st.Phase == v1.PodSucceeded) != passed || exitedWith(app(st), 0) != passed {
			return fmt.Errorf("spec.initContainers[0] exits with %d, and the app must run only after a 0, but %s", code, describe(st))
		}
	}
	return nil
}

func checkRestarts(ctx context.Context, s *session) error {
	pod := s.pod("exit 3")
	pod.Spec.RestartPolicy = v1.RestartPolicyOnFailure
	_, err := s.create(ctx, pod, "a restartCount above 0 under spec.restartPolicy OnFailure", func(st *v1.PodStatus) bool {
		return app(st).RestartCount > 0
	})
	return optional(err)
}

func checkLogs(ctx context.Context, s *session) error {
	pod := s.pod("echo one; echo two; " + staysUp)
	if _, err := s.start(ctx, pod); err != nil {
		return err
	}
	for tail, want := range []string{"one\ntwo\n", "two\n"} {
		err := s.eventually(ctx, func() (bool, error) {
			log, err := s.Logs(ctx, pod.Namespace, pod.Name, "app", backend.LogOptions{Tail: tail})
			if err != nil {
				return podbridge.KindOf(err) == podbridge.ErrUnsupported, err
			}
			defer log.Close()
			text, err := io.ReadAll(io.LimitReader(log, 1024))
			if err == nil && string(text) != want {
				err = fmt.Errorf("/getContainerLogs with tail=%d gives %q; want %q", tail, text, want)
			}
			return err == nil, err
		})
		if err != nil {
			return optional(err)
		}
	}
	return nil
}

// A markSpy notes whether a broker offers /getChanges.
type markSpy struct{ listed, offered atomic.Bool }

func (m *markSpy) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := http.DefaultTransport.RoundTrip(r)
	if err == nil && !m.listed.Load() && resp.StatusCode/100 == 2 {
		m.offered.Store(resp.Header.Get("Podbridge-Mark") != "")
		m.listed.Store(true)
	}
	return resp, err
}

func checkChanges(ctx context.Context, s *session) error {
	spy, cfg := new(markSpy), s.Config
	cfg.HTTPClient = &http.Client{Transport: spy}
	client, err := web.New(cfg)
	if err != nil {
		return err
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	pod := s.pod(staysUp)
	var told atomic.Bool
	var failure atomic.Pointer[error]
	// After its first list, this watcher can learn of the pod only through /getChanges.
	client.Watch(web.WatchOptions{Interval: time.Hour, OnError: func(err error) { failure.Store(&err) }}).NotifyPods(watching, func(p *v1.Pod) {
		if p.UID == pod.UID && running(&p.Status) {
			told.Store(true)
		}
	})
	await := func(done *atomic.Bool, problem string) error {
		return s.eventually(ctx, func() (bool, error) {
			if err := failure.Load(); err != nil {
				return true, *err
			}
			if done.Load() {
				return true, nil
			}
			return false, errors.New(problem)
		})
	}
	if err := await(&spy.listed, "/getPods has not answered"); err != nil {
		return err
	}
	if !spy.offered.Load() {
		return skip("/getPods sends no header Podbridge-Mark, so the broker does not offer /getChanges")
	}
	if _, err := s.start(ctx, pod); err != nil {
		return err
	}
	return await(&told, "/getChanges has not named a pod that began to run, or /getPod does not give its spec and status")
}

func checkDelete(ctx context.Context, s *session) error {
	pod := s.pod(staysUp)
	if _, err := s.start(ctx, pod); err != nil {
		return err
	}
	// The session deletes the pod a second time.
	if err := s.delete(ctx, pod); err != nil {
		return err
	}
	return s.wantListed(ctx, pod, 0)
}
