package faultrun

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge/internal/podspec"
	"github.com/podbridge/podbridge/provider"
)

const (
	maxProblems = 10
	keptErrors  = 4
)

// An audit compares what the client and the provider say with what the server holds.
type audit struct {
	secrets     []string
	noExitCodes bool

	mu       sync.Mutex
	records  map[types.UID]*record
	surveys  int
	problems []string
	errors   []string
}

// A record is what is known for certain of one lifetime.
type record struct {
	what string
	fate fate
	// ran is the ID of the workload that ran, and ranAt the first survey to show it.
	ran   string
	ranAt int
	// finished is set once a survey has shown that the run is over.
	finished bool
	// mayExit and mayGo are set before the container is ended, or the pod deleted.
	mayExit, mayGo bool
	// sick is set when the first run begins to fail its probes, restarted when a later one is seen.
	sick, restarted bool
	// shown is set once the client has said that the workload exists. A Delete that begins before
	// then is blind: a Create that was given up on may land after it, which a later list mends.
	shown, deletedBlind bool
	// reportedAt is the number of surveys begun when a pod that had run was reported
	// as finished.
	reportedAt int
}

func newAudit(opts Options) *audit {
	return &audit{secrets: secretForms(opts.Secrets), noExitCodes: opts.NoExitCodes, records: map[types.UID]*record{}}
}

func (a *audit) problem(format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.add(format, args...)
}

func (a *audit) add(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); len(a.problems) < maxProblems && !slices.Contains(a.problems, text) {
		a.problems = append(a.problems, text)
	}
}

func (a *audit) findings() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.problems)
}

// noteError checks an error for secrets, and keeps it to explain a stall.
func (a *audit) noteError(op string, err error) {
	if err == nil {
		return
	}
	a.checkError("the error of "+op, err)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.errors = append(a.errors[max(0, len(a.errors)-keptErrors+1):], fmt.Sprintf("%s: %.200s", op, err.Error()))
}

func (a *audit) lastErrors() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return strings.Join(a.errors, " | ")
}

func (a *audit) expect(l *lifetime) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.records[l.uid] = &record{what: l.String(), fate: l.fate, mayGo: l.fate == expires}
}

func (a *audit) allowExit(uid types.UID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.records[uid].mayExit = true
}

func (a *audit) allowRemoval(uid types.UID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.records[uid].mayGo = true
}

func (a *audit) noteShown(uid types.UID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if rec := a.records[uid]; rec != nil {
		rec.shown = true
	}
}

func (a *audit) noteDelete(uid types.UID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if rec := a.records[uid]; rec != nil && !rec.shown {
		rec.deletedBlind = true
	}
}

// survey asks the server what it holds, and checks that.
func (a *audit) survey(ask func() ([]Workload, error)) ([]Workload, error) {
	a.mu.Lock()
	a.surveys++
	a.mu.Unlock()
	workloads, err := ask()
	if err != nil {
		return nil, err
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	seen := make(map[types.UID]string, len(workloads))
	for _, w := range workloads {
		rec := a.records[w.Identity.UID]
		if rec == nil {
			a.add("left behind: workload %s has the identity %+v, which is no pod's", w.ID, w.Identity)
			continue
		}
		if w.Identity.ClusterUID != stamp {
			a.add("unstamped: %s, has a workload with the cluster UID %q", rec.what, w.Identity.ClusterUID)
		}
		if rec.sick {
			// Its container is meant to run again.
			continue
		}
		if other, ok := seen[w.Identity.UID]; ok {
			a.add("doubled: %s, has the workloads %s and %s at once", rec.what, other, w.ID)
		}
		seen[w.Identity.UID] = w.ID
		a.checkWorkload(rec, w)
	}
	for uid, rec := range a.records {
		if _, ok := seen[uid]; !ok && rec.ranAt > 0 && !rec.mayGo && !rec.sick {
			a.add("vanished: %s, lost its workload %s before it was deleted", rec.what, rec.ran)
		}
	}
	return workloads, nil
}

func (a *audit) checkWorkload(rec *record, w Workload) {
	switch {
	case w.State == Starting:
	case rec.ranAt == 0:
		rec.ran, rec.ranAt = w.ID, a.surveys
	case rec.ran != w.ID:
		a.add("doubled: %s, ran as %s and again as %s", rec.what, rec.ran, w.ID)
	case w.State == Running && rec.finished:
		a.add("run twice: %s, had finished and runs again as %s", rec.what, w.ID)
	case w.State == Running && rec.reportedAt > 0 && rec.reportedAt < a.surveys && !rec.deletedBlind:
		a.add("reported as finished: %s, still runs as %s", rec.what, w.ID)
	case w.State == Finished && !rec.mayExit && !rec.mayGo:
		a.add("stopped: %s, has finished before its end", rec.what)
	}
	rec.finished = rec.finished || w.State == Finished
}

// checkStatus checks a notification.
func (a *audit) checkStatus(pod *v1.Pod) {
	st := &pod.Status
	a.checkText("a status", st.String())
	a.mu.Lock()
	defer a.mu.Unlock()
	rec := a.records[pod.UID]
	if rec == nil {
		return
	}
	a.checkRestarts(rec, st)
	if !podspec.Terminal(st.Phase) && st.Reason != provider.ReasonRefused {
		return
	}
	if rec.ranAt > 0 && rec.reportedAt == 0 {
		rec.reportedAt = a.surveys
	}
	switch {
	case st.Reason == provider.ReasonRefused:
		a.add("refused: %s: %s", rec.what, st.Message)
	case rec.mayGo:
	case !rec.mayExit:
		a.add("reported as finished: %s, is %s (%s: %s) before its end", rec.what, st.Phase, st.Reason, st.Message)
	case !a.rightEnd(st, rec.fate):
		a.add("wrong end: %s, is %s (%s: %s) with %v", rec.what, st.Phase, st.Reason, st.Message, st.ContainerStatuses)
	}
}

func (a *audit) rightEnd(st *v1.PodStatus, f fate) bool {
	if a.noExitCodes {
		return st.Reason != provider.ReasonWorkloadLost && (f == succeeds || st.Phase == v1.PodFailed)
	}
	return (st.Phase == v1.PodSucceeded) == (f == succeeds) && slices.ContainsFunc(st.ContainerStatuses, func(c v1.ContainerStatus) bool {
		return c.Name == Container && c.State.Terminated != nil && int(c.State.Terminated.ExitCode) == f.exitCode()
	})
}

// mark returns the time of a call's beginning, counted in surveys.
func (a *audit) mark() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.surveys
}

// checkShown checks that a read left out no workload that was there from its beginning
// to its end.
func (a *audit) checkShown(op string, began int, leftOut func(types.UID) bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for uid, rec := range a.records {
		if rec.ranAt > 0 && rec.ranAt < began && !rec.mayGo && leftOut(uid) {
			a.add("failure taken for absence: %s did not show %s", op, rec.what)
			return
		}
	}
}
