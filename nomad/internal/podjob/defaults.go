package podjob

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/version"
)

// DefaultMHzPerCore converts cores to MHz, and back, unless the operator says otherwise.
const DefaultMHzPerCore = 2000

// MaxMHzPerCore keeps that conversion from overflowing.
const MaxMHzPerCore = 1_000_000

// MinMHz is the least that a task gets. Nomad passes the MHz on as CPU shares, and a container
// can't start with fewer than two.
const MinMHz = 2

// DefaultMaxKillSeconds is how long Nomad lets a task take to stop, unless its machine allows more.
const DefaultMaxKillSeconds = 30

// Datacenters returns a copy of the operator's list, or the default if that is empty.
func Datacenters(configured []string) []string {
	if len(configured) == 0 {
		return []string{"dc1"}
	}
	return slices.Clone(configured)
}

// VersionBefore reports whether a version of Nomad is known to be older than a release.
func VersionBefore(known, release string) bool {
	v, err := version.ParseGeneric(known)
	return err == nil && v.LessThan(version.MustParseGeneric(release))
}
