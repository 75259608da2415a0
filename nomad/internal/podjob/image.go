package podjob

import "github.com/hashicorp/nomad/api"

// DefaultHelperImage runs the tasks that are no container of a pod, unless the operator says otherwise.
const DefaultHelperImage = "busybox:1.37"

// PullTimeout replaces Nomad's five minutes. A kubelet has no limit, and the driver still
// ends a pull that makes no progress.
const PullTimeout = "24h"

// These variables of a task's env tell the driver of a new image, and that it must pull.
const imageVariable, pullVariable = "NOMAD_PODBRIDGE_IMAGE", "NOMAD_PODBRIDGE_PULL"

// PullTemplate returns the env template that follows [Gate.Pull]. A task that could not pull its
// image must not run the copy that another pod brings to the machine later, with its own login.
func PullTemplate(jobID, task string) string {
	return listTemplate(jobID, itemPull, task, pullVariable+"=true")
}

// ImageItem returns the name of the gate's item that replaces a task's image.
func ImageItem(task string) string { return "image_" + task }

// ImageTemplate returns the env template that follows a task's ImageItem. A new image
// starts even under Never, as on a kubelet, so it overrules RanTemplate.
func ImageTemplate(jobID, task string) string {
	return `{{ with nomadVar "` + GatePath(jobID) + `" }}{{ with (index . "` + ImageItem(task) + `").Value }}` +
		imageVariable + `={{ toJSON . }}` + "\n" + ranVariable + `={{ end }}{{ end }}`
}

// MakeImageReplaceable has the driver take a task's image and pull policy from its env, where
// templates can replace them. It comes after the operator's hook, so that the hook sees the image itself.
func MakeImageReplaceable(task *api.Task) {
	if image, ok := task.Config["image"].(string); ok {
		setEnv(task, imageVariable, image)
		task.Config["image"] = "${" + imageVariable + "}"
	}
	if task.Config["force_pull"] != true {
		setEnv(task, pullVariable, "false")
		task.Config["force_pull"] = "${" + pullVariable + "}"
	}
}
