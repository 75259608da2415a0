package eci

import (
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

func isPlainInit(c *plan.Container) bool { return c.Init && !c.Sidecar.Value }

// sidecar returns the variables that make ECI treat one of its ordinary containers as a
// sidecar, and reports what differs. Later are the init containers that follow it.
func (b *builder) sidecar(c *plan.Container, later []*plan.Container) []EnvironmentVar {
	// A higher priority starts earlier, and also stops earlier. The default is 0.
	rank := len(later) + 1
	vars := []EnvironmentVar{
		{Key: "ECI_CONTAINER_LAUNCH_PRIORITY", Value: strconv.Itoa(rank)},
		{Key: "ECI_CONTAINER_EXIT_PRIORITY", Value: strconv.Itoa(-rank)},
	}
	finishes := b.p.RestartPolicy.Value != v1.RestartPolicyAlways
	if finishes {
		vars = append(vars, EnvironmentVar{Key: "ECI_CONTAINER_TYPE", Value: "sidecar"}, EnvironmentVar{Key: "ECI_CONTAINER_IGNORE_EXIT_CODE", Value: "true"})
	}

	switch {
	case slices.ContainsFunc(later, isPlainInit):
		b.t.Refuse(c.Sidecar.Field, podbridge.CodeUnsupported,
			"ECI has no sidecars. This would run as an ordinary container, and so not beside the init containers that follow it. Move it after them, or run the pod on a real node.")
	case finishes:
		b.t.Approximate(c.Sidecar.Field, podbridge.CodeUnconfirmed,
			"Four ECI_CONTAINER_ variables in its env have ECI start this first, kill it when the others have finished, and report its exit code as 0. ECI's manual promises the last two only to its own Kubernetes service, and if the sidecar exits early it may not be restarted. Set activeDeadlineSeconds in case the pod never finishes.")
	default:
		b.t.Approximate(c.Sidecar.Field, podbridge.CodeDiffers,
			"Two ECI_CONTAINER_ variables in its env have ECI start this before the other containers and stop it after them. Stopping them in turn may take longer than the grace period.")
	}
	b.t.Done(c.Restart.Field)

	// A variable that the pod sets itself wins.
	return slices.DeleteFunc(vars, func(v EnvironmentVar) bool { return hasVariable(c, v.Key) })
}
