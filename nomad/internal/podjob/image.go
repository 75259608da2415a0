package podjob

import "github.com/hashicorp/nomad/api"

// imageVariable is the variable of a task's env through which a new image reaches the driver.
const imageVariable = "NOMAD_PODBRIDGE_IMAGE"

// ImageItem returns the name of the gate's item that replaces a task's image.
func ImageItem(task string) string { return "image_" + task }

// ImageTemplate returns the env template that follows a task's ImageItem. A new image
// starts even under Never, as on a kubelet, so it overrules RanTemplate.
func ImageTemplate(jobID, task string) string {
	return `{{ with nomadVar "` + GatePath(jobID) + `" }}{{ with (index . "` + ImageItem(task) + `").Value }}` +
		imageVariable + `={{ toJSON . }}` + "\n" + ranVariable + `={{ end }}{{ end }}`
}

// MakeImageReplaceable has the driver take a task's image from its env, where ImageTemplate can
// replace it. It is the last change to a job, so that the operator's hook sees the image itself.
func MakeImageReplaceable(task *api.Task) {
	if image, ok := task.Config["image"].(string); ok {
		setEnv(task, imageVariable, image)
		task.Config["image"] = "${" + imageVariable + "}"
	}
}
