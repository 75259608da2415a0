package podjob

import "slices"

// DefaultMHzPerCore converts cores to MHz, and back, unless the operator says otherwise.
const DefaultMHzPerCore = 2000

// Datacenters returns a copy of the operator's list, or the default if that is empty.
func Datacenters(configured []string) []string {
	if len(configured) == 0 {
		return []string{"dc1"}
	}
	return slices.Clone(configured)
}
