package podjob

import (
	"slices"
	"strconv"
	"strings"

	"github.com/podbridge/podbridge"
)

// The keys of a job's Meta. Lists have commas between their entries.
const (
	// MetaInit lists the tasks that start one after another, before the app containers.
	// Each sidecar has SidecarMark before it.
	MetaInit = "podbridge.init"
	// MetaApps lists the tasks of app containers.
	MetaApps = "podbridge.apps"
	// MetaAwaited lists the tasks whose postStart hook or startup probe holds up those after them.
	MetaAwaited = "podbridge.awaited"
	// MetaNever lists the tasks whose restart policy is Never.
	MetaNever = "podbridge.never"
	// MetaProbed lists the tasks that have a check named by ReadinessCheck. Only jobs of
	// earlier releases have any.
	MetaProbed = "podbridge.probed"
	// MetaMessages lists the tasks that have a MessageFile.
	MetaMessages = "podbridge.messages"
	// MetaImage, followed by a task, holds the image as the pod names it.
	MetaImage = "podbridge.image."
	// MetaImageID, followed by a task, holds the image's name if it is run by digest.
	MetaImageID = "podbridge.imageid."

	// MetaSecrets says where the pod's secrets are, if it has any.
	MetaSecrets = "podbridge.secrets"
	// InVariables is its value if all of them are in Variables.
	InVariables = "variables"
	// InJob is its value if a waived finding let one into the job.
	InJob = "job"

	// MetaHelper is set if the job has the task Helper.
	MetaHelper = "podbridge.helper"
	// HelperDials is its value if the task is in the pod's network.
	HelperDials = "dials"
	// HelperRuns is its value if the task is there for volumes alone.
	HelperRuns = "runs"
	// HelperWaits is like HelperRuns, but the task is held until [Notes.HelperWanted].
	HelperWaits = "waits"
	// MetaFiles lists the directories of the volumes that PublishScript keeps, as the helper
	// sees them. Each is named after its volume.
	MetaFiles = "podbridge.files"
	// MetaMeasured lists the directories of the emptyDirs that the helper measures, in the same way.
	MetaMeasured = "podbridge.measured"
	// MetaClaim, followed by a volume of the pod, holds "type/source" of a Nomad volume that is
	// named after its claim. Other claims may come by the same name.
	MetaClaim = "podbridge.claim."
	// MetaToken names the volume whose files are items of the gate's Variable. See RenewedItem.
	MetaToken = "podbridge.token"

	// MetaTickets is set if tasks read each Variable only once. See [Gate.Tickets].
	MetaTickets = "podbridge.tickets"
	// TicketsPlain is its value if a ticket need only exist.
	TicketsPlain = "plain"
	// TicketsWithAddress is its value if a ticket must hold the pod's IP, as AddressItem.
	TicketsWithAddress = "address"

	// MetaLaunch counts the job's relaunches. A job without it is never relaunched.
	MetaLaunch = "podbridge.launch"
	// metaLaunchIndex is above the CreateIndex of every allocation of an earlier launch.
	metaLaunchIndex = "podbridge.launchindex"
	// metaRuns, followed by a task, counts its runs in earlier launches.
	metaRuns = "podbridge.runs."

	// SidecarMark sets a sidecar apart in MetaInit.
	SidecarMark = "+"
)

// List returns the entries of a list in Meta.
func List(list string) []string {
	if list == "" {
		return nil
	}
	return strings.Split(list, ",")
}

// Listed reports whether a list in Meta holds the task, as a sidecar or not.
func Listed(list, task string) bool {
	entries := List(list)
	return slices.Contains(entries, task) || slices.Contains(entries, SidecarMark+task)
}

// Tasks returns the tasks of MetaInit and MetaApps, in their order.
func Tasks(meta map[string]string) []string {
	return append(List(strings.ReplaceAll(meta[MetaInit], SidecarMark, "")), List(meta[MetaApps])...)
}

// Containers returns those of Tasks that run the pod's containers.
func Containers(meta map[string]string) []string { return slices.DeleteFunc(Tasks(meta), IsOwnTask) }

// Duties returns those of a job's duties that this release knows.
func Duties(meta map[string]string) podbridge.Duties {
	duties, _ := podbridge.ParseDuties(meta[podbridge.DutiesLabel]) // The others are a later release's.
	return duties
}

// number reads a count in Meta. One that is absent is 0.
func number(text string) uint64 {
	n, _ := strconv.ParseUint(text, 10, 63)
	return n
}
