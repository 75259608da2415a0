// Package podjob is the contract between a translated job and the client that runs
// it: names, the job's Meta, and the gate that lets tasks start. It is pure.
//
// All of it stays on users' running jobs, so every later release must read it.
package podjob

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/podbridge/podbridge"
)

const (
	// Group is the name of a job's one task group.
	Group = "pod"

	// Setup is the task that makes a pod's volumes. Later steps of that work add a number.
	Setup = ownTaskPrefix + "setup"
	// Helper is the task in which the client dials the pod's ports and replaces its files.
	Helper = ownTaskPrefix + "helper"
	// No container's name has an underscore.
	ownTaskPrefix = "podbridge_"

	// MessageFile is the file in a task's directory that takes its termination message.
	MessageFile = "termination-log"

	// TextItem starts the name of a Variable's item that holds a secret as it is.
	TextItem = "text_"
	// FileItem starts the name of one that holds a secret in base64.
	FileItem = "file_"
	// PlainItem starts the name of one that holds a file that is no secret, in base64.
	PlainItem = "plain_"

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

// TicketPath returns the path of a task's own Variable. See [Gate.Tickets].
func TicketPath(jobID, task string) string { return GatePath(jobID) + "/" + task }

// ImageUsersPath returns the prefix of the Variables that tell who has had a login for a
// repository. They belong to no job, so that all nodes share them, and they outlive pods.
func ImageUsersPath(repository string) string {
	return variableRoot + "pb-images/" + Digest(repository) + "/"
}

// VolumeOwnerPath returns the path of the Variable that tells whose a volume of MetaClaim is. It
// too belongs to no job.
func VolumeOwnerPath(volume string) string { return variableRoot + "pb-volumes/" + Digest(volume) }

// Digest returns a short name for a text, which fits in a Variable's path.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:10])
}

// JobOfPath returns the job that the path of one of its Variables belongs to.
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

// IsOwnTask reports whether a task is the adapter's, and no container of the pod.
func IsOwnTask(task string) bool {
	return strings.HasPrefix(task, Setup) || task == Helper
}

// ReadinessCheck returns the name of the check that says whether a task is ready.
func ReadinessCheck(task string) string { return task + "-ready" }

// Withheld stands in for a message of Nomad's that could not be scrubbed.
const Withheld = "Nomad's message is withheld, since it may hold a secret. `nomad alloc status` shows it."
