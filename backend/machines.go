package backend

import (
	"context"

	v1 "k8s.io/api/core/v1"
)

// MachineReader is a back end whose pods share machines with an operating system, and perhaps
// with other workloads. The host leaves room for those.
type MachineReader interface {
	// MachineCapacities returns those of the machines that make up [Backend.Capacity].
	MachineCapacities(ctx context.Context) ([]MachineCapacity, error)
}

// MachineCapacity is the room on one machine that takes pods.
type MachineCapacity struct {
	// Capacity is its share of the node's capacity.
	Capacity v1.ResourceList
	// Reserved names the resources of which Capacity already leaves out the system's share.
	Reserved []v1.ResourceName
	// Used is what is held for workloads other than this node's pods.
	Used v1.ResourceList
}
