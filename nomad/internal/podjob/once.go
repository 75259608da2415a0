package podjob

import "github.com/hashicorp/nomad/api"

// After a reboot, an agent starts the tasks that were running, whatever their restart policy. The
// gate can't hold those back: an agent that merely restarts reads it too, for tasks that still run.
// So once a task is in [Gate.Ran], the gate takes away what its driver would start. The driver
// looks at that only if the task has no process.

// ranVariable is set in a task's env once the task has run. No program lies below its value.
const ranVariable, ranValue = "NOMAD_PODBRIDGE_RAN", "/dev/null/"

// RanTemplate returns the env template that follows [Gate.Ran].
func RanTemplate(jobID, task string) string {
	return listTemplate(jobID, itemRan, task, ranVariable+"="+ranValue)
}

// RunOnce makes a task that has RanTemplate fail in place of a second run. It comes after the
// operator's hook, so that the hook sees the image and the command themselves.
func RunOnce(task *api.Task) {
	setEnv(task, ranVariable, "")
	if image, ok := task.Config["image"].(string); ok {
		task.Config["image"] = `%{ if ` + ranVariable + ` == "" }` + image + `%{ endif }`
	} else if command, ok := task.Config["command"].(string); ok {
		task.Config["command"] = "${" + ranVariable + "}" + command
	}
}

func setEnv(task *api.Task, name, value string) {
	if task.Env == nil {
		task.Env = map[string]string{}
	}
	task.Env[name] = value
}
