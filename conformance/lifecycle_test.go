package conformance

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

func memoryHarness(fault string) Harness {
	m := &memory{fault: fault, volumes: map[podbridge.Identity]int{}}
	return Harness{
		New: func(_ *testing.T, cluster, node string) backend.Backend {
			can := podbridge.AllDuties() &^ (podbridge.DutyOrder | podbridge.DutyEnv | podbridge.DutyEviction)
			return &memoryClient{memory: m, cluster: cluster, node: node, created: map[podbridge.Identity]bool{}, can: can}
		},
		Play: m.play, Held: m.held, Listen: m.listen, ReadFile: m.readFile, PageSize: memoryPageSize,
	}
}

func runtimeHarness(fault string) Harness {
	h := memoryHarness(fault)
	whole := h.New
	h.New = func(t *testing.T, cluster, node string) backend.Backend {
		c := whole(t, cluster, node).(*memoryClient)
		c.single, c.can = true, c.can|podbridge.DutyStarts
		return memoryRuntime{c}
	}
	return h
}

// plain hides a back end's optional interfaces.
func plain(h Harness) Harness {
	full := h.New
	h.New = func(t *testing.T, cluster, node string) backend.Backend {
		c := full(t, cluster, node).(*memoryClient)
		c.can = 0
		return struct{ backend.Backend }{c}
	}
	return h
}

// runCase runs a case on a fake clock, so that its timeouts take no time.
func runCase(t *testing.T, name string, h Harness) (err error) {
	i := slices.IndexFunc(lifecycleCases, func(c lifecycleCase) bool { return c.name == name })
	require.GreaterOrEqual(t, i, 0, name)
	synctest.Test(t, func(t *testing.T) { err = lifecycleCases[i].run(t, h) })
	return err
}

// passes runs the whole suite on a fake clock.
func passes(t *testing.T, h Harness) {
	for _, c := range lifecycleCases {
		t.Run(c.name, func(t *testing.T) { assert.NoError(t, runCase(t, c.name, h)) })
	}
}

func TestLifecyclePassesASoundBackEnd(t *testing.T) { passes(t, memoryHarness("")) }

func TestLifecyclePassesASoundRuntime(t *testing.T) { passes(t, runtimeHarness("")) }

func TestLifecyclePassesAnHonestPlainBackEnd(t *testing.T) {
	h := plain(memoryHarness(""))
	h.Cannot = []Ability{Logs, Exec, Stop}
	passes(t, h)
}

func TestLifecycleCatchesBrokenBackEnds(t *testing.T) {
	for _, c := range []struct{ fault, by, says string }{
		{"doubles a workload", "CreateTwice", "2 times"},
		{"doubles a workload", "CreateAtOnce", "5 times"},
		{"doubles a volume", "CreateTwice", "holds 2 after a second Create"},
		{"doubles a volume", "CreateAtOnce", "created four times at once"},
		{"is idempotent from memory only", "CreateTwice", "2 times"},
		{"replaces a running workload", "CreateTwice", "ran the pod again"},
		{"runs a finished pod again", "CreateAfterExit", "ran the pod again"},
		{"runs what it should refuse", "Refusal", "Flocker volume succeeded"},
		{"refuses after creating", "Refusal", "Get after a refusal succeeded"},
		{"ignores the UID", "Namesakes", "namesake alone exists succeeded"},
		{"lists other clusters' workloads", "OtherNodes", `Cluster:"elsewhere"`},
		{"matches nodes by prefix", "OtherNodes", "which it should not"},
		{"touches other nodes' workloads", "OtherNodes", "another node's workload succeeded"},
		{"lists the first page only", "Paging", "among 2 workloads; want once, among 5"},
		{"lists no finished pods", "ExitCodes", "0 times"},
		{"wraps its errors", "NotFound", "outermost"},
		{"calls a missing pod transient", "NotFound", `kind "transient"`},
		{"does not delete", "DeleteTwice", "Get after Delete succeeded"},
		{"leaves a volume behind", "DeleteTwice", "holds 1 things"},
		{"fails a second delete", "DeleteTwice", "no pod default/delete"},
		{"ignores the context", "Cancellation", "Create with a cancelled context succeeded"},
		{"takes a failed list for an empty one", "Cancellation", "List with a cancelled context succeeded"},
		{"has no capacity", "Capacity", "want some cpu"},
		{"reports every exit as 0", "ExitCodes", "is Succeeded; want Failed"},
		{"reports every failure as 1", "ExitCodes", "exited with 3"},
		{"starts init containers all at once", "InitContainers", "before it still runs"},
		{"goes on after a failed init container", "InitContainers", "init-fails: waiting for it to finish"},
		{"does not stop", "Stop", "has not finished after Stop"},
		{"ignores the stamp", "Stamp", "ClusterUID"},
		{"ignores the Lease", "Lease", "Create while backend.CheckLease fails succeeded"},
		{"loses a log line", "Logs", `the log is "two\nthree\n"`},
		{"serves any container's logs", "Logs", "the pod lacks succeeded"},
		{"ignores log options", "Logs", "LimitBytes 6"},
		{"ignores Tail", "LogTail", "Tail 1"},
		{"ignores Follow", "LogFollow", "ended while its container runs"},
		{"follows past a cancel", "LogFollow", "did not return within"},
		{"loses exec's exit code", "Exec", "returned 0"},
		{"takes an exit code for an error", "Exec", "exit status 1"},
		{"names the wrong owner", "Owner", `of cluster ""`},
		{"misses a change between two waits", "Changes", "has not named default/first"},
		{"names other nodes' changes", "Changes", "another node's"},
		{"takes duties that are not offered", "Duties", "did not offer"},
		{"keeps duties in memory only", "Duties", "a new client lists"},
		{"never closes Started", "Duties", "no timeout"},
		{"delegates what it can't do", "Dial", "on a workload that leaves"},
		{"calls a closed port transient", "Dial", `want ["unreachable"]`},
		{"closes a connection with its context", "Dial", "closed pipe"},
		{"does not stop", "StopContainer", "waiting for it to finish"},
		{"restarts by itself", "StopContainerForGood", "runs after a final"},
		{"restarts by itself", "StartContainer", "with no restart"},
		{"counts no restarts", "StartContainer", "has had 0 restarts"},
		{"ignores the run", "StartContainer", "after late calls"},
		{"starts a run twice", "StartContainer", "a second start"},
		{"fails every command", "Probes", "readinessProbe"},
		{"loses exec's exit code", "Probes", "livenessProbe"},
		{"keeps removed files", "ReplaceFiles", "can still be read"},
		{"ignores updates", "UpdateImage", "a new run of the image"},
		{"restarts at every update", "UpdateImage", "changes nothing"},
		{"ignores updates", "Resize", "96Mi"},
		{"restarts at every update", "Resize", "after a resize"},
		{"ignores updates", "EphemeralContainer", "ephemeral container to run"},
		{"measures ended containers", "Stats", "want one entry"},
		{"detaches at once", "Attach", "returned while its container runs"},
	} {
		t.Run(c.fault, func(t *testing.T) { assert.ErrorContains(t, runCase(t, c.by, memoryHarness(c.fault)), c.says) })
	}
}

func TestLifecycleCatchesBrokenRuntimes(t *testing.T) {
	for _, c := range []struct{ fault, by, says string }{
		{"starts containers in Create", "RunContainer", "has had no run"},
		{"starts a run twice", "RunContainer", "a second start"},
		{"forgets the run before", "RunContainer", "Last is null"},
		{"counts no restarts", "RunContainer", "has had 0 restarts"},
		{"reports every failure as 1", "ExitCodes", "exitCode"},
		{"reports every failure as 1", "Restarts", "exitCode 3"},
		{"does not stop", "Sidecar", "its sidecar to be stopped"},
	} {
		t.Run(c.fault, func(t *testing.T) { assert.ErrorContains(t, runCase(t, c.by, runtimeHarness(c.fault)), c.says) })
	}
}

func TestLifecycleChecksWhatIsDeclared(t *testing.T) {
	for ability, says := range map[Ability]string{
		Logs: "succeeded", LogTail: "succeeded", LogFollow: "succeeded", Exec: "succeeded", Stop: "succeeded",
		ExitCodes: "no finding of code Unobservable", InitContainers: "no finding about them",
	} {
		h := memoryHarness("")
		h.Cannot = []Ability{ability}
		assert.ErrorContains(t, runCase(t, string(ability), h), says, ability)
	}
	for _, ability := range []Ability{Logs, Exec, Stop} {
		assert.ErrorContains(t, runCase(t, string(ability), plain(memoryHarness(""))), "lacks the interface", ability)
	}
}
