// Package record holds what is stored with a Zun workload beside its pod's identity, so
// that a client that has just started can look after it.
package record

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
)

// These labels stay on running workloads, so every later release must read them.
const (
	// Zun renames a capsule's containers but keeps their order. Containers and
	// InitContainers hold the pod's names in that order, separated by commas.
	Containers     = "podbridge.containers"
	InitContainers = "podbridge.init-containers"
	// Secrets is "true" if any container's env holds a secret.
	Secrets = "podbridge.secrets"
	// Unrouted is "true" if the cluster had no known route to pods when the workload was made.
	// Workloads of earlier releases lack it, so an upgrade takes none out of its Services.
	Unrouted = "podbridge.unrouted"

	restartPolicy = "podbridge.restart-policy"
	gracePeriod   = "podbridge.grace-period"
	cinder        = "podbridge.cinder"
	mounts        = "podbridge.mounts"
	public        = "podbridge.public-volumes"
)

// StoppedSuffix ends the name of a plain container that must not start again. Labels
// can't be changed, and a name can.
const StoppedSuffix = ".stopped"

// Plain is the record of a plain container.
type Plain struct {
	// Container is its name in the pod.
	Container     string
	Duties        podbridge.Duties
	RestartPolicy v1.RestartPolicy
	GracePeriod   time.Duration
	// Cinder is true if it mounts a Cinder volume.
	Cinder bool
	// Mounts has the paths to which files were uploaded. A value is the volume whose
	// changes the path follows, or empty.
	Mounts map[string]string
	// Public names the projected volumes for which the operator has not allowed secrets.
	Public []string
}

// AddTo writes the record into a container's labels, but for the duties, which capsules have too.
func (r Plain) AddTo(labels map[string]string) {
	labels[Containers] = r.Container
	labels[restartPolicy] = string(r.RestartPolicy)
	labels[gracePeriod] = strconv.FormatInt(int64(r.GracePeriod/time.Second), 10)
	if r.Cinder {
		labels[cinder] = "true"
	}
	if len(r.Public) > 0 {
		labels[public] = strings.Join(r.Public, " ")
	}
	if len(r.Mounts) > 0 {
		text, _ := json.Marshal(r.Mounts) // A map of strings always can be.
		labels[mounts] = string(text)
	}
}

// Read returns what AddTo wrote. What is missing or malformed stays zero.
func Read(labels map[string]string) Plain {
	seconds, _ := strconv.ParseUint(labels[gracePeriod], 10, 33)
	r := Plain{
		Container:     labels[Containers],
		Duties:        DutiesOf(labels),
		RestartPolicy: v1.RestartPolicy(labels[restartPolicy]),
		GracePeriod:   time.Duration(seconds) * time.Second,
		Cinder:        labels[cinder] != "",
		Public:        strings.Fields(labels[public]),
	}
	if text := labels[mounts]; text != "" {
		_ = json.Unmarshal([]byte(text), &r.Mounts)
	}
	return r
}

// DutiesOf returns those of a workload's duties that this release knows.
func DutiesOf(labels map[string]string) podbridge.Duties {
	duties, _ := podbridge.ParseDuties(labels[podbridge.DutiesLabel])
	return duties
}

// LoginName returns the name under which a pod's registry login is stored.
func LoginName(id podbridge.Identity) string { return LoginPrefix(id) + id.WorkloadName(63) }

// LoginPrefix starts the names of all logins of the pod's node. Logins have no labels, so the
// prefix holds the cluster's stamp, if there is one.
func LoginPrefix(id podbridge.Identity) string {
	_, owner := podbridge.OwnerLabel(id.Cluster, id.Node)
	if id.ClusterUID != "" {
		_, stamp := podbridge.OwnerLabel(string(id.ClusterUID), id.Node)
		owner += "." + stamp
	}
	return "podbridge-" + owner + "-"
}
