package conformance

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

// ability returns the back end as an I, and skips the case if it is none.
func ability[I any](s *session) I {
	impl, has := s.Backend.(I)
	if !has {
		skipf("the back end is no %s, and need not be", reflect.TypeFor[I]().Name())
	}
	return impl
}

// supported is ok for the first call of an ability, which a client's settings may rule out.
func supported(call string, err error) {
	if podbridge.KindOf(err) == podbridge.ErrUnsupported {
		wantKind(call, err, podbridge.ErrUnsupported)
		skipf("%s is unsupported: %v", call, err)
	}
	ok(call, err)
}

func testOwner(s *session) {
	cluster, node := ability[backend.Owner](s).Owner()
	if cmp.Or(cluster, podbridge.DefaultCluster) != s.cluster || node != s.name {
		failf("Owner returned node %q of cluster %q; want %q of %q", node, cluster, s.name, s.cluster)
	}
}

func testChanges(s *session) {
	reader := ability[backend.ChangeReader](s)
	changes, err := reader.Changes(s.ctx(), "")
	supported("Changes with no mark", err)
	// Each change comes between two calls, and must not be lost.
	awaitChange := func(p *testPod, what string) {
		s.eventually("Changes after "+what, func() error {
			changes, err = reader.Changes(s.ctx(), changes.Mark)
			ok("Changes after "+what, err)
			for _, id := range changes.Pods {
				if !id.OwnedBy(s.cluster, s.name) {
					failf("Changes names %#v, which is another node's", id)
				}
			}
			if changes.Missed || slices.Contains(changes.Pods, p.id) {
				return nil
			}
			return fmt.Errorf("it has not named %s", p.id)
		})
	}
	s.start(s.podOn(s.newNode(s.cluster, s.name+"-2"), "default", "theirs", sleeps))
	awaitChange(s.start(s.pod("first", sleeps)), "a pod has started")
	awaitChange(s.start(s.pod("second", sleeps)), "a second pod has started")

	ctx, cancel := context.WithCancel(s.ctx())
	cancel()
	s.wantCancelled("Changes", func() error {
		_, err := reader.Changes(ctx, changes.Mark)
		return err
	})
}

func testDial(s *session) {
	dialer := ability[backend.Dialer](s)
	if !s.Busybox && s.Listen == nil {
		skipf("the harness has neither Busybox nor Listen, so no port can be opened")
	}
	open, closed := int32(8080), int32(8081)
	p := s.dutyPod("dial", sleeps)
	app := &p.Spec.Containers[0]
	app.StartupProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromInt32(open)}}}
	if s.Busybox {
		app.Command = []string{"httpd", "-f", "-p", fmt.Sprint(open)}
	}
	s.start(p)
	stopServing := func() {}
	if !s.Busybox {
		listener, err := s.Listen(p.id)
		ok("Harness.Listen", err)
		server := &http.Server{Handler: http.NotFoundHandler()}
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		open = int32(listener.Addr().(*net.TCPAddr).Port)
		closed, stopServing = open, func() { listener.Close() }
	}

	var conn net.Conn
	s.eventually("Dial of an open port", func() (err error) {
		ctx, cancel := context.WithCancel(s.ctx())
		// The connection must outlive this context.
		defer cancel()
		conn, err = dialer.Dial(ctx, p.id, backend.DialOptions{Port: open, Timeout: s.Timeout / 2})
		if podbridge.KindOf(err) == podbridge.ErrUnsupported {
			p.supported("Dial", podbridge.DutyStartup, err)
		}
		return err
	})
	defer conn.Close()
	var answer string
	err := s.promptly("a request over a dialled connection", func() (err error) {
		_, err = io.WriteString(conn, "GET /absent HTTP/1.0\r\n\r\n")
		if err == nil {
			answer, err = bufio.NewReader(conn).ReadString('\n')
		}
		return err
	})
	if err != nil || !strings.Contains(answer, " 404 ") {
		failf("a request over a dialled connection gave %q and the error %v; want the status 404", answer, err)
	}

	stopServing()
	unwanted, err := dialer.Dial(s.ctx(), p.id, backend.DialOptions{Port: closed, Timeout: s.Timeout / 2})
	if err == nil {
		unwanted.Close()
	}
	wantKind("Dial of a closed port", err, podbridge.ErrUnreachable)
}

func testStats(s *session) {
	reader := ability[backend.StatsReader](s)
	p := s.pod("stats", exits("first", 0), sleeps).withoutInitIf(s.cannot(InitContainers))
	s.runOnHost(p)
	s.play(p, p.scripts...)
	s.await(p, "it to run", p.running)
	read := func() (stats backend.ContainerStats) {
		// A back end may need a moment for its first measurement.
		s.eventually("Stats", func() error {
			all, err := reader.Stats(s.ctx(), p.id)
			if podbridge.KindOf(err) == podbridge.ErrUnsupported {
				supported("Stats", err)
			}
			if err == nil && (len(all) != 1 || all[0].Container != "app" || all[0].Time.IsZero()) {
				err = fmt.Errorf("it returned %+v; want one entry with a time, for the container that runs", all)
			}
			if err == nil {
				stats = all[0]
			}
			return err
		})
		return stats
	}
	first, second := read(), read()
	if second.CPUTime < first.CPUTime {
		failf("the CPU time fell from %v to %v within a run", first.CPUTime, second.CPUTime)
	}
	_, err := reader.Stats(s.ctx(), s.pod("absent", sleeps).id)
	wantKind("Stats of a pod that has no workload", err, podbridge.ErrNotFound)
}

// withoutInitIf leaves out the pod's init containers, for a back end that has none.
func (p *testPod) withoutInitIf(leaveOut bool) *testPod {
	if leaveOut {
		p.Spec.InitContainers, p.scripts = nil, p.scripts[len(p.scripts)-1:]
	}
	return p
}

func testAttach(s *session) {
	attacher := ability[backend.Attacher](s)
	p := s.start(s.pod("attach", sleeps))
	ctx, cancel := context.WithCancel(s.ctx())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- attacher.Attach(ctx, p.id, "app", backend.Streams{Stdout: io.Discard}) }()
	s.wantRunning(p, "while it is attached to")
	select {
	case err := <-ended:
		supported("Attach", err)
		failf("Attach returned while its container runs")
	case <-time.After(100 * time.Millisecond):
	}
	cancel()
	_ = s.promptly("Attach whose context was cancelled", func() error { return <-ended })
	s.wantRunning(p, "after Attach has returned")
	err := attacher.Attach(s.ctx(), p.id, "absent", backend.Streams{Stdout: io.Discard})
	wantKind("Attach to a container that the pod lacks", err, podbridge.ErrNotFound, podbridge.ErrInvalid, podbridge.ErrUnsupported)
}
