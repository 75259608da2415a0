package status

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/internal/podspec"
)

const (
	reasonCompleted = "PodCompleted"
	reasonFailed    = "PodFailed"
)

// setConditions writes a kubelet's conditions, and keeps everyone else's.
func (c *computation) setConditions(st *v1.PodStatus, t *tally) {
	st.Conditions = slices.Grow(st.Conditions, max(0, 5-len(st.Conditions)))
	if c.seen.Disruption != "" {
		c.set(st, v1.DisruptionTarget, condition{true, c.seen.Disruption, clip(c.seen.Message, maxPodMessage)})
	}
	c.set(st, v1.PodReadyToStartContainers, condition{holds: !podspec.Terminal(st.Phase) && (t.anyRan || st.PodIP != "")})
	c.set(st, v1.PodInitialized, initialized(st, t))
	containers := containersReady(st.Phase, t)
	ready := containers
	if ready.holds {
		ready = gatesReady(c.pod.Spec.ReadinessGates, st)
	}
	c.set(st, v1.PodReady, ready)
	c.set(st, v1.ContainersReady, containers)
	c.set(st, v1.PodScheduled, condition{holds: true})
}

type condition struct {
	holds           bool
	reason, message string
}

func (c *computation) set(st *v1.PodStatus, kind v1.PodConditionType, want condition) {
	cond := podspec.Condition(st, kind)
	if cond == nil {
		st.Conditions = append(st.Conditions, v1.PodCondition{Type: kind})
		cond = &st.Conditions[len(st.Conditions)-1]
	}
	status := v1.ConditionFalse
	if want.holds {
		status = v1.ConditionTrue
	}
	if cond.Status != status || cond.LastTransitionTime.IsZero() {
		cond.Status, cond.LastTransitionTime = status, c.now
	}
	cond.Reason, cond.Message, cond.ObservedGeneration = want.reason, want.message, st.ObservedGeneration
}

func initialized(st *v1.PodStatus, t *tally) condition {
	if st.Phase == v1.PodSucceeded {
		return condition{holds: true, reason: reasonCompleted}
	}
	before := podspec.Condition(st, v1.PodInitialized)
	if len(t.incomplete) == 0 || t.appRan || before != nil && before.Status == v1.ConditionTrue {
		return condition{holds: true}
	}
	return condition{false, "ContainersNotInitialized", "containers with incomplete status: [" + strings.Join(t.incomplete, " ") + "]"}
}

func containersReady(phase v1.PodPhase, t *tally) condition {
	switch {
	case phase == v1.PodSucceeded:
		return condition{reason: reasonCompleted}
	case phase == v1.PodFailed:
		return condition{reason: reasonFailed}
	case len(t.unready) > 0 || t.apps == 0:
		return condition{false, "ContainersNotReady", "containers with unready status: [" + strings.Join(t.unready, " ") + "]"}
	}
	return condition{holds: true}
}

func gatesReady(gates []v1.PodReadinessGate, st *v1.PodStatus) condition {
	if len(gates) == 0 {
		return condition{holds: true}
	}
	var closed []string
	find := lookup(st.Conditions, func(c *v1.PodCondition) string { return string(c.Type) })
	for _, gate := range gates {
		if gate.ConditionType == v1.ContainersReady || gate.ConditionType == v1.PodScheduled {
			continue // These hold, and are written after Ready.
		}
		if cond := find(string(gate.ConditionType)); cond == nil || cond.Status != v1.ConditionTrue {
			closed = append(closed, string(gate.ConditionType))
		}
	}
	if len(closed) > 0 {
		return condition{false, "ReadinessGatesNotReady", "readiness gates that are not True: [" + strings.Join(closed, " ") + "]"}
	}
	return condition{holds: true}
}
