package conformance

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// Container is what a request gives one container, once the back end has done its own
// expanding and unquoting. Where the back end fills in an address, it is [PodIP] or [HostIP].
type Container struct {
	// Command replaces the image's ENTRYPOINT and drops its CMD. Args replaces its CMD.
	Command, Args []string
	Env           map[string]string
	// Files holds the files of ConfigMap, Secret, downward API and projected volumes by their
	// path in the container. Files outside those mounts are not compared.
	Files map[string]File
	// WorkingDir, User and Group are empty or nil where the image's apply.
	WorkingDir  string
	User, Group *int64
	// CPULimit is in millicores and MemoryLimit in bytes. 0 means that there is no limit.
	CPULimit, MemoryLimit int64
}

// ReadBack translates every fixture and recording, and holds each request to what a kubelet
// runs. The function read returns a request's containers by their names in the pod. Write it
// from the back end's documentation, and share no code with the translator.
//
// A difference fails the test, with the pod's field in the message, unless a finding on that
// field tells the user of it. The translator gets a policy that waives every refusal, and should
// pass it on. A pod that it refuses all the same is skipped.
func ReadBack[R any](t *testing.T, tr Translator[R], read func(R) (map[string]Container, error)) {
	t.Helper()
	for _, c := range readBackCases() {
		t.Run(c.name, func(t *testing.T) {
			var reason skip
			switch err := readBack(c, tr, read); {
			case errors.As(err, &reason):
				t.Skip(string(reason))
			case err != nil:
				t.Error(err)
			}
		})
	}
}

// A readBackCase is a fixture or a recording.
type readBackCase struct {
	name string
	pod  *v1.Pod
	opts plan.Options
	// want is empty if a kubelet runs nothing. Then refusal may say why.
	want    map[string]expectation
	refusal Expected
}

func readBackCases() (all []readBackCase) {
	for _, f := range Fixtures() {
		c := readBackCase{name: "fixture/" + f.Name, pod: f.Pod, opts: f.Options, want: map[string]expectation{}, refusal: f.Want}
		for name, process := range f.Want.Containers {
			c.want[name] = expectProcess(placeOf(f.Pod, name), process)
		}
		all = append(all, c)
	}
	for _, r := range Recordings() {
		c := readBackCase{name: "recording/" + r.Name, pod: r.Pod, opts: r.Options(), want: map[string]expectation{}}
		for name, view := range r.Containers {
			c.want[name] = expectView(placeOf(r.Pod, name), view)
		}
		if len(c.want) > 0 {
			all = append(all, c)
		}
	}
	return all
}

func readBack[R any](c readBackCase, tr Translator[R], read func(R) (map[string]Container, error)) error {
	if len(c.want) > 0 {
		c.opts.Policy.Decide = func(podbridge.Finding) podbridge.Decision { return podbridge.Allow }
	}
	out, err := tr.run(c.pod, c.opts)
	switch {
	case err != nil:
		return err
	case len(c.want) == 0:
		return checkRefusal(c.refusal, out)
	case out.refusal != "" && c.name == "fixture/minimal":
		return fmt.Errorf("the plainest pod is refused, so the translator may not pass on its policy: %w", out.err)
	case out.refusal != "":
		return skip(out.err.Error())
	}
	got, err := read(out.request.(R))
	if err != nil {
		return fmt.Errorf("reading the request back: %w", err)
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(c.want)) {
		for _, m := range c.want[name].mismatches(got) {
			if !slices.ContainsFunc(out.findings, m.toldBy) {
				errs = append(errs, m)
			}
		}
	}
	return errors.Join(errs...)
}
