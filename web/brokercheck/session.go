package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/web"
)

type check struct {
	name string
	test func(context.Context, *session) error
}

// A skip ends a check of something that a broker may lack, and says that it does.
type skip string

func (s skip) Error() string { return string(s) }

// A session is one run of one check.
type session struct {
	*web.Client
	options
	created []*v1.Pod
}

// run also deletes the check's pods, even after an interrupt.
func (c check) run(ctx context.Context, opts options) error {
	client, err := web.New(opts.Config)
	if err != nil {
		return err
	}
	s := &session{Client: client, options: opts}
	err = c.test(ctx, s)
	var left []error
	for _, pod := range s.created {
		if err := s.delete(context.WithoutCancel(ctx), pod); err != nil {
			left = append(left, fmt.Errorf("pod %s/%s may be left: %w", pod.Namespace, pod.Name, err))
		}
	}
	if reason := skip(""); errors.As(err, &reason) && left != nil {
		err = nil
	}
	return errors.Join(err, errors.Join(left...))
}

func newUID() types.UID {
	var b [16]byte
	rand.Read(b[:])
	return types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]))
}

const staysUp = "exec sleep 3600"

// pod returns a pod whose container "app" runs the script, with the defaults that an API server gives it.
func (s *session) pod(script string) *v1.Pod {
	uid := newUID()
	pod := &v1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: "brokercheck-" + string(uid[:8]), UID: uid, CreationTimestamp: metav1.Now()},
		Spec: v1.PodSpec{
			NodeName: s.node, RestartPolicy: v1.RestartPolicyNever, DNSPolicy: v1.DNSDefault, TerminationGracePeriodSeconds: ptr.To(int64(1)),
			Containers: []v1.Container{{Name: "app", Image: s.image, ImagePullPolicy: v1.PullIfNotPresent, Command: []string{"sh", "-c", script}}},
		},
	}
	podspec.Default(pod)
	return pod
}

// create sends the pod, and waits until its status satisfies done.
func (s *session) create(ctx context.Context, pod *v1.Pod, what string, done func(*v1.PodStatus) bool) (*v1.PodStatus, error) {
	s.created = append(s.created, pod)
	if err := s.CreatePod(ctx, pod); err != nil {
		return nil, err
	}
	var st *v1.PodStatus
	err := s.eventually(ctx, func() (over bool, err error) {
		if st, err = s.GetPodStatus(ctx, pod.Namespace, pod.Name); err != nil {
			return false, err
		}
		switch {
		case done(st):
			return true, nil
		case st.Reason == "Refused":
			return true, podbridge.Errorf(podbridge.ErrRefused, "the broker refuses the pod: %s", st.Message)
		}
		return podspec.Terminal(st.Phase), fmt.Errorf("want %s, but %s", what, describe(st))
	})
	return st, err
}

func (s *session) start(ctx context.Context, pod *v1.Pod) (*v1.PodStatus, error) {
	return s.create(ctx, pod, "status.phase Running, with a running container", running)
}

func (s *session) finish(ctx context.Context, pod *v1.Pod) (*v1.PodStatus, error) {
	return s.create(ctx, pod, "status.phase Succeeded or Failed", func(st *v1.PodStatus) bool {
		return podspec.Terminal(st.Phase) && st.Reason != "Refused"
	})
}

// delete sends the pod as a kubelet does, and waits until the broker says that nothing of it runs.
func (s *session) delete(ctx context.Context, pod *v1.Pod) error {
	if err := s.DeletePod(ctx, terminating(pod)); err != nil && !notFound(err) {
		return err
	}
	return s.eventually(ctx, func() (bool, error) {
		held, err := s.GetPod(ctx, pod.Namespace, pod.Name)
		if notFound(err) {
			return true, nil
		}
		if err == nil {
			err = fmt.Errorf("want 404 from /getPod after /deletePod, but %s", describe(&held.Status))
		}
		return false, err
	})
}

func terminating(pod *v1.Pod) *v1.Pod {
	pod = pod.DeepCopy()
	pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = ptr.To(metav1.Now()), pod.Spec.TerminationGracePeriodSeconds
	return pod
}

// eventually calls try until that reports that it is over or the time is up, and returns its last error.
func (s *session) eventually(ctx context.Context, try func() (over bool, err error)) error {
	deadline := time.Now().Add(s.timeout)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		over, err := try()
		if over || ctx.Err() != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %v: %w", s.timeout, err)
		}
		time.Sleep(pause)
	}
}

// unchanged watches a pod for a moment, and fails if its container is not the one that it was.
func (s *session) unchanged(ctx context.Context, pod *v1.Pod, was *v1.PodStatus, after string) error {
	const looks = 10
	for range looks {
		st, err := s.GetPodStatus(ctx, pod.Namespace, pod.Name)
		if err != nil {
			return fmt.Errorf("after %s: %w", after, err)
		}
		if old, now := app(was), app(st); st.Phase != was.Phase || now.ContainerID != old.ContainerID ||
			now.RestartCount != old.RestartCount || asJSON(now.State) != asJSON(old.State) {
			return fmt.Errorf("%s changed status.containerStatuses[0]: it was %s, and now %s", after, asJSON(old), describe(st))
		}
		time.Sleep(min(s.timeout/looks/looks, 200*time.Millisecond))
	}
	return nil
}

func notFound(err error) bool { return podbridge.KindOf(err) == podbridge.ErrNotFound }

// optional turns the error of a broker that says that it lacks something into a skip.
func optional(err error) error {
	if kind := podbridge.KindOf(err); kind == podbridge.ErrUnsupported || kind == podbridge.ErrRefused {
		return skip(err.Error())
	}
	return err
}

func app(st *v1.PodStatus) v1.ContainerStatus { return named(st.ContainerStatuses, "app") }

func named(all []v1.ContainerStatus, name string) v1.ContainerStatus {
	if i := slices.IndexFunc(all, func(c v1.ContainerStatus) bool { return c.Name == name }); i >= 0 {
		return all[i]
	}
	return v1.ContainerStatus{}
}

func running(st *v1.PodStatus) bool { return st.Phase == v1.PodRunning && app(st).State.Running != nil }

func exitedWith(c v1.ContainerStatus, code int32) bool {
	return c.State.Terminated != nil && c.State.Terminated.ExitCode == code
}

func describe(st *v1.PodStatus) string {
	return "the status is " + asJSON(v1.PodStatus{
		Phase: st.Phase, Reason: st.Reason, Message: st.Message,
		InitContainerStatuses: st.InitContainerStatuses, ContainerStatuses: st.ContainerStatuses,
	})
}

func asJSON(value any) string {
	data, _ := json.Marshal(value) // The Kubernetes types always can be.
	return string(data)
}
