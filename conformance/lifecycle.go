package conformance

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
)

// Harness connects [Lifecycle] to a back end. Only New is required.
//
// The suite's pods have the image busybox, or busybox:1 after an update, and run short sh
// scripts. Its exec commands, probes and hooks are "echo hello" and "false". A case for an
// optional interface or a duty skips, with the reason, on a back end that does not have it.
type Harness struct {
	// New returns a back end that serves the given cluster's node. All that it
	// returns must share one server. Each case has node names of its own.
	New func(t *testing.T, cluster, node string) backend.Backend
	// Play makes a stand-in server do what a container's command would. Leave it nil
	// where containers really run. It is called for each container in the order of
	// starting, and again while it returns an error.
	Play func(podbridge.Identity, Script) error
	// Held counts the things that the server holds for a pod, such as containers and
	// volumes. It lets the suite see doubles and leftovers that List would hide.
	Held func(podbridge.Identity) int
	// Busybox says that each pod really runs busybox, in a network of its own. The suite then
	// uses its httpd and cat, and needs neither Listen nor ReadFile.
	Busybox bool
	// Listen opens a TCP port that backend.Dialer reaches as the pod's. The suite closes it.
	Listen func(podbridge.Identity) (net.Listener, error)
	// ReadFile returns a file as a container sees it.
	ReadFile func(id podbridge.Identity, container, path string) (string, error)
	// Prepare may change each pod and its options before it is planned, to give it
	// another image, resources or a policy.
	Prepare func(*v1.Pod, *plan.Options)
	// PageSize is how many workloads fit in one of the server's answers, or 0 if it
	// has no pages. The suite lists more than two pages.
	PageSize int
	// Cannot lists what the back end can't do. The suite then requires it to say so.
	Cannot []Ability
	// Timeout bounds each call and each wait. The default is a minute.
	Timeout time.Duration
}

// Script is what one container of the lifecycle suite does.
type Script struct {
	Container string
	// Output is what it prints once it runs.
	Output string
	// Exits is set if it then ends, with ExitCode. Otherwise it keeps running.
	Exits    bool
	ExitCode int
}

// command returns the argv that plays the script for real.
func (s Script) command() []string {
	var steps []string
	for line := range strings.Lines(s.Output) {
		steps = append(steps, "echo "+strings.TrimSuffix(line, "\n"))
	}
	last := "exec sleep 3600"
	if s.Exits {
		last = fmt.Sprint("exit ", s.ExitCode)
	}
	return []string{"sh", "-c", strings.Join(append(steps, last), "; ")}
}

// Ability is something that a back end may lack, for [Harness.Cannot]. One that lacks Logs, Exec or
// Stop either lacks the interface or returns podbridge.ErrUnsupported.
type Ability string

const (
	// Logs is backend.Logger. Without it there is no LogTail or LogFollow either.
	Logs Ability = "Logs"
	// LogTail is LogOptions.Tail. Without it, Logs returns podbridge.ErrUnsupported.
	LogTail Ability = "LogTail"
	// LogFollow is LogOptions.Follow. Without it, Logs returns podbridge.ErrUnsupported.
	LogFollow Ability = "LogFollow"
	// Exec is backend.Execer.
	Exec Ability = "Exec"
	// Stop is backend.Stopper.
	Stop Ability = "Stop"
	// ExitCodes is to report that a container has ended, and with which code. Without
	// it, Create gives a finding of podbridge.CodeUnobservable, and a failure is never
	// reported as a success.
	ExitCodes Ability = "ExitCodes"
	// InitContainers is to run them in order, and to stop at one that fails. Without
	// it, Create gives a finding about them.
	InitContainers Ability = "InitContainers"
)

// Lifecycle tests that a back end keeps the promises of package backend. Some cases call single
// methods, and the others run whole pods through package provider. Each case is a subtest, and
// deletes what it has created. A later release may have more cases.
func Lifecycle(t *testing.T, h Harness) {
	t.Helper()
	if h.New == nil {
		t.Fatal("conformance: Harness.New is not set")
	}
	for _, c := range lifecycleCases {
		t.Run(c.name, func(t *testing.T) {
			if err := c.run(t, h); err != nil {
				t.Error(err)
			}
		})
	}
}

type lifecycleCase struct {
	name string
	test func(*session)
}

var lifecycleCases = []lifecycleCase{
	{"Create", testCreate},
	{"CreateTwice", testCreateTwice},
	{"CreateAtOnce", testCreateAtOnce},
	{"CreateAfterExit", testCreateAfterExit},
	{"Refusal", testRefusal},
	{"Namesakes", testNamesakes},
	{"OtherNodes", testOtherNodes},
	{"Stamp", testStamp},
	{"Lease", testLease},
	{"Paging", testPaging},
	{"NotFound", testNotFound},
	{"DeleteTwice", testDeleteTwice},
	{"Cancellation", testCancellation},
	{"Capacity", testCapacity},
	{"ExitCodes", testExitCodes},
	{"Stop", testStop},
	{"Logs", testLogs},
	{"LogTail", testLogTail},
	{"LogFollow", testLogFollow},
	{"Exec", testExec},
	{"Owner", testOwner},
	{"Changes", testChanges},
	{"Duties", testDuties},
	{"Dial", testDial},
	{"StopContainer", testStopContainer},
	{"StopContainerForGood", testStopContainerForGood},
	{"RunContainer", testRunContainer},
	{"StartError", testStartError},
	{"StartContainer", testStartContainer},
	{"ReplaceFiles", testReplaceFiles},
	{"Resize", testResize},
	{"Attach", testAttach},

	// These go through package provider.
	{"Adoption", testAdoption},
	{"InitContainers", testInitContainers},
	{"Sidecar", testSidecar},
	{"Restarts", testRestarts},
	{"Probes", testProbes},
	{"Hooks", testHooks},
	{"UpdateImage", testUpdateImage},
	{"EphemeralContainer", testEphemeralContainer},
	{"Stats", testStats},
}
