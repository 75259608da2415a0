package provider

import (
	"context"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// These are the places where a kubelet's duties join a pod's lifecycle.

type dutyRunner struct{}

type podDuties struct{}

func (*Provider) initDuties() {}

func (*Provider) runDuties(context.Context) {}

// syncDuties returns what to compute the pod's status from.
func (*Provider) syncDuties(_ *entry, _ *v1.Pod, w *backend.Workload) status.Observation {
	return w.Observation
}

// noteCreated is called when Create has succeeded.
func (*Provider) noteCreated(*entry, *v1.Pod, *plan.Plan) {}

// dropDuties is called when nothing of the workload runs any more.
func (*Provider) dropDuties(*entry) {}

// traceDuties returns the context for Create or Advance.
func (*Provider) traceDuties(ctx context.Context, _ *v1.Pod) context.Context { return ctx }

// stopContainers is called before Stop or Delete, and returns their options.
func (*Provider) stopContainers(_ context.Context, _ *entry, opts backend.DeleteOptions) backend.DeleteOptions {
	return opts
}
