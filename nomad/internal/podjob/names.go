// Package podjob is the contract between a translated job and the client that runs
// it: names, the job's Meta, and the gate that lets tasks start. It is pure.
//
// All of it stays on users' running jobs, so every later release must read it.
package podjob

import (
	"strings"

	"github.com/podbridge/podbridge"
)

const (
	// Group is the name of a job's one task group.
	Group = "pod"

	// MetaInit lists the tasks of init containers in order, separated by commas.
	// Each sidecar has SidecarMark before it.
	MetaInit = "podbridge.init"
	// MetaApps lists the tasks of app containers.
	MetaApps = "podbridge.apps"
	// MetaProbed lists the tasks that have a check named by ReadinessCheck.
	MetaProbed = "podbridge.probed"
	// MetaSecrets says where the pod's secrets are, if it has any.
	MetaSecrets = "podbridge.secrets"
	// InVariables is its value if all of them are in Variables.
	InVariables = "variables"
	// InJob is its value if a waived finding let one into the job.
	InJob = "job"

	// SidecarMark sets a sidecar apart in MetaInit.
	SidecarMark = "+"

	// TextItem starts the name of a Variable's item that holds a secret as it is.
	TextItem = "text_"
	// FileItem starts the name of one that holds a secret in base64.
	FileItem = "file_"

	// PrefixLength is the length of every Prefix.
	PrefixLength = 11
	// maxJobID lets a job's ID be the name of a service.
	maxJobID = 63

	variableRoot = "nomad/jobs/"
)

// Prefix starts the ID of every job of a cluster's node. It is also the name of the
// Nomad service under which they register their addresses.
func Prefix(cluster, node string) string {
	_, owner := podbridge.OwnerLabel(cluster, node)
	return ("pb-" + owner)[:PrefixLength]
}

// JobID returns the ID of a pod's job.
func JobID(id podbridge.Identity) string {
	return Prefix(id.Cluster, id.Node) + "-" + id.WorkloadName(maxJobID-PrefixLength-1)
}

// SecretsPath returns the path of the Variable that holds a job's secrets. Given a
// prefix of job IDs, it returns the prefix of all their Variables.
func SecretsPath(jobID string) string { return variableRoot + jobID }

// GatePath returns the path of the Variable that holds a job's [Gate].
func GatePath(jobID string) string { return variableRoot + jobID + "/" + Group }

// JobOfPath returns the job that a path of SecretsPath or GatePath belongs to.
func JobOfPath(path string) string {
	jobID, _, _ := strings.Cut(strings.TrimPrefix(path, variableRoot), "/")
	return jobID
}

// TaskName returns the task of a container. Tasks have their directories beside the
// shared one, "alloc", so none can have that name.
func TaskName(container string) string {
	if container == "alloc" {
		return "alloc_"
	}
	return container
}

// ContainerName undoes TaskName.
func ContainerName(task string) string { return strings.TrimSuffix(task, "_") }

// ReadinessCheck returns the name of the check that says whether a task is ready.
func ReadinessCheck(task string) string { return task + "-ready" }

// Listed reports whether a list in Meta holds the task.
func Listed(list, task string) bool {
	for name := range strings.SplitSeq(list, ",") {
		if name == task {
			return true
		}
	}
	return false
}

// Withheld stands in for a message of Nomad's that could not be scrubbed.
const Withheld = "Nomad's message is withheld, since it may hold a secret. `nomad alloc status` shows it."
