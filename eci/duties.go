package eci

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// Duties returns all that a container group may leave to the host with these settings.
func (c Config) Duties() podbridge.Duties {
	if c.InVPC {
		return podbridge.DutyMessages | podbridge.DutyImages | podbridge.DutyStartup | podbridge.DutyReadiness
	}
	return podbridge.DutyMessages | podbridge.DutyImages
}

// hostDuties returns what the host can do for a pod better than ECI. Liveness probes and
// hooks are never among that, since no call stops one container.
func hostDuties(p *plan.Plan, cfg Config) podbridge.Duties {
	can := cfg.Duties()
	// Under Never, ECI's manual warns that an update may fail the containers. The launcher's
	// command holds the entrypoint of the image that it was made for.
	if p.RestartPolicy.Value == v1.RestartPolicyNever || cfg.LauncherImage != "" && slices.ContainsFunc(p.AllContainers(), needsLauncher) {
		can &^= podbridge.DutyImages
	}
	// A duty covers all of the pod's probes of its kind.
	readinessDiffers := false
	for _, c := range p.AllContainers() {
		if !hostCanRun(c.Startup) {
			can &^= podbridge.DutyStartup
		}
		if !hostCanRun(c.Readiness) {
			can &^= podbridge.DutyReadiness
		}
		// On ECI a sidecar's readiness probe holds the other containers back.
		readinessDiffers = readinessDiffers || c.Readiness != nil && (c.Sidecar.Value || !runsExactly(c.Readiness))
	}
	if !readinessDiffers {
		can &^= podbridge.DutyReadiness
	}
	return can
}

// hasRoomForTag reports whether a new group can store its duties.
func hasRoomForTag(p *plan.Plan, cfg Config) bool {
	tags := len(cfg.Tags) + len(splitList(p.Annotations[annotationPrefix+annotationTags]))
	for range p.Identity.AllLabels() {
		tags++
	}
	return tags < maxTags
}

// hostCanRun reports whether a probe, if there is one, needs only a connection to the pod.
// A command would need a shell in the image, and a call of ECI's API each time.
func hostCanRun(probe *plan.Probe) bool {
	return probe == nil || probe.Exec == nil && !namesHost(probe)
}

// runsExactly reports whether ECI has all that a probe of one of the pod's ports asks for.
func runsExactly(probe *plan.Probe) bool {
	return probe.GRPC == nil && !needsMoreThanAGet(probe) && probe.SuccessThreshold.Value <= 1
}

// Duties returns those that the group leaves to the host.
func (s *State) Duties() podbridge.Duties {
	for _, tag := range s.Tags {
		if tag.Key == podbridge.DutiesLabel {
			duties, _ := podbridge.ParseDuties(tag.Value) // Those of a later release are left out.
			return duties
		}
	}
	return 0
}
