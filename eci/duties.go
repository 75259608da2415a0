package eci

import (
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// hostDuties returns what the host can do for a pod better than ECI. Liveness probes and
// hooks are never among that, since no call stops one container.
func hostDuties(p *plan.Plan, cfg Config) podbridge.Duties {
	if !hasRoomForTag(p, cfg) {
		return 0
	}
	can := podbridge.DutyMessages
	// Under Never, ECI's manual warns that an update may fail the containers.
	if p.RestartPolicy.Value != v1.RestartPolicyNever {
		can |= podbridge.DutyImages
	}
	if !cfg.InVPC {
		return can
	}
	// A duty covers all of the pod's probes of its kind.
	startup, readiness, readinessDiffers := true, true, false
	for _, c := range p.AllContainers() {
		startup = startup && hostCanRun(c.Startup)
		readiness = readiness && hostCanRun(c.Readiness)
		// On ECI a sidecar's readiness probe holds the other containers back.
		readinessDiffers = readinessDiffers || c.Readiness != nil && (c.Sidecar.Value || !runsExactly(c.Readiness))
	}
	if startup {
		can |= podbridge.DutyStartup
	}
	if readiness && readinessDiffers {
		can |= podbridge.DutyReadiness
	}
	return can
}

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
