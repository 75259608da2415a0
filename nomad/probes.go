package nomad

import (
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

// checkable reports whether one of Nomad's own checks can make a probe's request: plain
// HTTP or TCP, to the pod.
func checkable(p *plan.Probe) bool {
	switch {
	case p == nil:
		return false
	case p.HTTP == nil:
		return p.TCP != nil && !p.TCP.Host.Set()
	}
	for _, header := range p.HTTP.Headers.Value {
		if strings.Contains(header.Name+header.Value, "${") {
			return false
		}
	}
	target, err := url.Parse(p.HTTP.Path)
	return err == nil && !target.IsAbs() && !strings.Contains(p.HTTP.Path, "${") && !p.HTTP.HTTPS.Set() && !p.HTTP.Host.Set()
}

func (k *task) probes() {
	c := k.c
	k.dropUnchecked(c.Readiness, "The probe does not run, so the container is Ready as soon as it starts."+onlyPlainChecks)
	k.dropUnchecked(c.Liveness, "The probe does not run, so a container that hangs is not restarted."+onlyPlainChecks)
	if checkable(c.Readiness) {
		k.readiness(c.Readiness, "The container is Ready while Nomad's latest check passes, with no initial delay and no thresholds.")
	} else if checkable(c.Startup) && c.Readiness == nil {
		k.readiness(c.Startup, "The probe serves as a readiness probe, and delays the liveness probe by its longest time. It restarts nothing, and later containers don't wait for it.")
	}
	if !checkable(c.Liveness) {
		return
	}
	if len(k.all) > 1 {
		k.t.Drop(c.Liveness.Field, podbridge.CodeUnsupported,
			"Nomad would restart all of the pod's containers, so the probe does not run, and a container that hangs is not restarted.")
		return
	}
	k.liveness(c.Liveness)
}

const onlyPlainChecks = " Nomad runs only tcpSocket and plain httpGet probes, to the pod itself: use one of those."

func (k *task) dropUnchecked(p *plan.Probe, message string) {
	if p != nil && !checkable(p) {
		k.t.Drop(p.Field, podbridge.CodeUnsupported, message)
	}
}

func (k *task) readiness(p *plan.Probe, message string) {
	k.t.Approximate(p.Field, podbridge.CodeDiffers, message)
	k.t.Done(p.InitialDelay.Field, p.SuccessThreshold.Field, p.FailureThreshold.Field)
	k.addCheck(k.check(podjob.ReadinessCheck(k.Name), p))
	k.addToList(podjob.MetaProbed, k.Name)
}

func (k *task) liveness(p *plan.Probe) {
	k.t.Approximate(p.Field, podbridge.CodeDiffers,
		"Nomad counts the initial delay from before the image is pulled, and adds 10 seconds and the longest time of the startup probe. Allow for a slow pull.")
	k.t.Done(p.SuccessThreshold.Field)
	// Nomad's grace also runs during the delay before a restart.
	grace := restartDelay.Seconds() + p.InitialDelay.Take(k.t).Seconds()
	if startup := k.c.Startup; startup != nil {
		grace += startup.LongestTime()
	}
	check := k.check(k.Name+"-live", p)
	check.CheckRestart = &api.CheckRestart{
		Limit: int(p.FailureThreshold.Take(k.t)),
		Grace: ptr.To(time.Duration(min(grace, podjob.Forever.Seconds())) * time.Second),
	}
	k.addCheck(check)
}

func (k *task) check(name string, p *plan.Probe) api.ServiceCheck {
	check := api.ServiceCheck{Name: name, Type: "tcp", Interval: p.Period.Take(k.t), Timeout: p.Timeout.Take(k.t)}
	if k.isolated() {
		check.AddressMode = "alloc"
	}
	if p.TCP != nil {
		check.PortLabel = strconv.Itoa(int(p.TCP.Port))
		return check
	}
	check.Type, check.PortLabel, check.Path = "http", strconv.Itoa(int(p.HTTP.Port)), p.HTTP.Path
	if p.HTTP.Headers.Set() {
		check.Header = headerMap(p.HTTP.Headers.Take(k.t))
	}
	return check
}

func headerMap(headers []v1.HTTPHeader) map[string][]string {
	byName := make(map[string][]string, len(headers))
	for _, header := range headers {
		byName[header.Name] = append(byName[header.Name], header.Value)
	}
	return byName
}

// addCheck adds a check to a service of the group, which alone can reach a port that is
// not published. It is the group's first service until registerAddress adds the others.
func (k *task) addCheck(check api.ServiceCheck) {
	if len(k.group.Services) == 0 {
		service := k.groupService(k.jobID[:podjob.PrefixLength] + "-probes")
		if !k.isolated() {
			// Nomad does not interpolate the address of a check.
			service.Address = "127.0.0.1"
		}
		k.group.Services = []*api.Service{service}
	}
	k.group.Services[0].Checks = append(k.group.Services[0].Checks, check)
}
