package backend

import (
	"context"

	"github.com/podbridge/podbridge"
)

// DiskReader is a back end that measures the disk that pods write to. The host evicts a pod
// that passes its limits, and reports DiskPressure.
type DiskReader interface {
	// DiskUsage returns what one pod has written.
	DiskUsage(ctx context.Context, id podbridge.Identity) (DiskUsage, error)
	// DiskSpace returns the size of the disk. For several machines it is that of the one
	// with the most room.
	DiskSpace(ctx context.Context) (DiskSpace, error)
}

// DiskUsage is what a pod has written, in bytes. What was not measured is left out.
type DiskUsage struct {
	// Volumes holds the size of each emptyDir that is on disk, by its name in the pod.
	Volumes map[string]int64
	// Containers holds the size of each container's logs and writable layer.
	Containers map[string]int64
}

// DiskSpace is the size of a disk and the room on it, in bytes. Both are 0 if they are not known.
type DiskSpace struct {
	Capacity, Available int64
}

// ImageCollector is a [DiskReader] whose images stay on that disk until the host removes them.
// The host does so by a kubelet's rules.
type ImageCollector interface {
	// PulledImages returns the images that this node has pulled for its pods, and no other.
	PulledImages(ctx context.Context) ([]Image, error)
	// RemoveImage removes one of those. It fails if the image has come into use, and returns
	// nil if the image is gone.
	RemoveImage(ctx context.Context, id string) error
}

// Image is an image on the back end's disk.
type Image struct {
	ID    string
	Bytes int64
	// InUse is set if any container has the image, also one that has ended or is no pod's.
	InUse bool
}
