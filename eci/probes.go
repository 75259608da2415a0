package eci

import (
	"math"
	"strconv"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci/internal/launch"
	"github.com/podbridge/podbridge/plan"
)

// A probeUse is what a probe is sent as.
type probeUse struct {
	// list is the name of the parameter for its command.
	list string
	// decidesReady says that the container would be called Ready on less than the probe asks for.
	decidesReady bool
}

const readinessCommand = "ReadinessProbe.Exec.Command"

// probes sets the container's probes. Whole also has those that the host runs.
func (b *containerBuilder) probes(spec *ContainerSpec, whole *plan.Container) {
	spec.LivenessProbe = b.probe(probeUse{list: "LivenessProbe.Exec.Command"}, b.c.Liveness)
	spec.ReadinessProbe = b.probe(probeUse{readinessCommand, true}, b.c.Readiness)
	if b.c.Sidecar.Value && spec.ReadinessProbe != nil {
		b.t.Approximate(b.c.Readiness.Field, podbridge.CodeDiffers,
			"ECI starts the containers after a sidecar only once this probe has passed, where a kubelet does not wait for it. Make sure that it can pass without them.")
	}
	if whole.Startup != nil {
		b.startupProbe(spec, whole)
	}
}

// startupProbe makes up for the startup probes that ECI lacks, as far as it can.
func (b *containerBuilder) startupProbe(spec *ContainerSpec, whole *plan.Container) {
	startup, byHost := whole.Startup, b.c.Startup == nil
	livenessWaits := ""
	if liveness := spec.LivenessProbe; liveness != nil {
		// Without the startup probe to hold it off, the liveness probe would kill a slow starter.
		allowed := int64(startup.LongestTime())
		liveness.InitialDelaySeconds = min(max(liveness.InitialDelaySeconds, allowed), math.MaxInt32)
		livenessWaits = " Its liveness probe waits at least the " + strconv.FormatInt(allowed, 10) + " seconds that this one allows."
	}
	// A readiness probe that never fails once it has passed does what a startup probe would: the
	// container is not Ready before, and ECI holds the containers after a sidecar back. Where the
	// host runs the pod's readiness probes, it does not look at ECI's.
	decidesReady := !byHost && whole.Readiness == nil
	hidden := decidesReady && b.duties.Has(podbridge.DutyReadiness)
	standsIn := false
	if spec.ReadinessProbe == nil && (b.c.Sidecar.Value || decidesReady && !hidden) {
		spec.ReadinessProbe = b.probe(probeUse{readinessCommand, decidesReady}, startup)
		if standsIn = spec.ReadinessProbe != nil; standsIn {
			spec.ReadinessProbe.FailureThreshold = math.MaxInt32
		}
	}

	const noRestart = "ECI can't restart one container, so one that fails this probe only stays unready."
	switch {
	case byHost:
		b.t.Approximate(startup.Field, podbridge.CodeDiffers, "The virtual kubelet runs this probe. "+noRestart+livenessWaits)
	case standsIn:
		b.t.Approximate(startup.Field, podbridge.CodeDiffers, "This is sent as a readiness probe, which goes on running after it has passed. "+noRestart+livenessWaits)
	case livenessWaits != "" && !decidesReady:
		b.t.Drop(startup.Field, podbridge.CodeUnsupported, "ECI has no startup probes, so the container counts as started at once."+livenessWaits)
	}
}

// lose reports a part of a probe that ECI can't carry out.
func (b *builder) lose(use probeUse, message string, fields ...*plan.Field) {
	for _, f := range fields {
		if use.decidesReady {
			b.t.Refuse(f, podbridge.CodeUnsupported, message)
		} else {
			b.t.Drop(f, podbridge.CodeUnsupported, message)
		}
	}
}

// probe returns nil if there is no probe, or ECI can't run it.
func (b *containerBuilder) probe(use probeUse, probe *plan.Probe) *Probe {
	switch {
	case probe == nil:
		return nil
	case len(b.lead())+len(probe.Exec) > maxProbeWords:
		b.lose(use, "ECI takes at most 20 words in a probe's command, so the probe does not run. Put the command in a script.", probe.Field)
		return nil
	case namesHost(probe):
		b.lose(use, "ECI probes only the pod's own IP, not another host, so the probe does not run. Remove the host, or use an exec probe.", probe.Field)
		return nil
	}
	b.t.Done(probe.Field, probe.SuccessThreshold.Field)
	if probe.SuccessThreshold.Value > 1 {
		b.t.Approximate(probe.SuccessThreshold.Field, podbridge.CodeDiffers, "ECI takes no threshold but 1, so one success makes the container Ready. Let the probe pass only once that holds.")
	}
	sent := &Probe{
		InitialDelaySeconds: inSeconds(probe.InitialDelay).Take(b.t),
		PeriodSeconds:       inSeconds(probe.Period).Take(b.t),
		TimeoutSeconds:      inSeconds(probe.Timeout).Take(b.t),
		FailureThreshold:    probe.FailureThreshold.Take(b.t),
		SuccessThreshold:    1,
	}
	b.action(sent, use, probe)
	return sent
}

func namesHost(probe *plan.Probe) bool {
	return probe.HTTP != nil && probe.HTTP.Host.Set() || probe.TCP != nil && probe.TCP.Host.Set()
}

func needsMoreThanAGet(probe *plan.Probe) bool {
	return probe.HTTP != nil && (probe.HTTP.Headers.Set() || probe.HTTP.Protocol.Set())
}

// action sets what a probe does. A request that neither ECI nor the launcher can make in full
// becomes a check of its port: with parts left out it could fail for good, and kill a healthy container.
func (b *containerBuilder) action(sent *Probe, use probeUse, probe *plan.Probe) {
	const exactProbes = "Use an exec probe. For readiness, the operator can also set inVPC."
	switch f, get := probe.Field, probe.HTTP; {
	case probe.Exec != nil:
		sent.Exec.Command = b.words(use.list, b.lead(), f.Child("exec.command"), probe.Exec)
	case probe.TCP != nil:
		sent.TCPSocket.Port = probe.TCP.Port
	case b.launched && probe.GRPC != nil:
		sent.Exec.Command = b.launchersProbe(f, launch.GRPC, probe.GRPC.TLS, probe.GRPC.Port)
		if service := probe.GRPC.Service; service.Set() {
			sent.Exec.Command = append(sent.Exec.Command, b.text(service.Field, -1, plan.PlainText(service.Take(b.t))))
		}
	case b.launched && needsMoreThanAGet(probe) && !get.Protocol.Set() && len(get.Headers.Value) <= maxLaunchersHeaders:
		sent.Exec.Command = append(b.launchersProbe(f, launch.Get, get.HTTPS, get.Port), b.text(f.Child("httpGet.path"), -1, plan.PlainText(get.Path)))
		for i, header := range get.Headers.Take(b.t) {
			sent.Exec.Command = append(sent.Exec.Command, b.text(get.Headers.Field, i, plan.PlainText(header.Name+": "+header.Value)))
		}
	case probe.GRPC != nil:
		sent.TCPSocket.Port = probe.GRPC.Port
		b.t.Done(probe.GRPC.Service.Field, probe.GRPC.TLS.Field)
		b.lose(use, "ECI has no gRPC probes, so it checks only that the port takes connections. "+exactProbes, f.Child("grpc"))
	case needsMoreThanAGet(probe):
		sent.TCPSocket.Port = get.Port
		b.t.Done(get.HTTPS.Field)
		b.lose(use, "ECI's HTTP probes take no headers or protocol, so it checks only that the port takes connections. "+exactProbes, get.Headers.Field, get.Protocol.Field)
	default:
		sent.HTTPGet = b.httpGet(get)
	}
}

func (b *builder) httpGet(get *plan.HTTPAction) HTTPGet {
	sent := HTTPGet{Scheme: "HTTP", Host: get.Host.Take(b.t), Port: get.Port, Path: get.Path}
	if get.HTTPS.Take(b.t) {
		sent.Scheme = "HTTPS"
	}
	for _, header := range get.Headers.Take(b.t) {
		sent.HTTPHeader = append(sent.HTTPHeader, NameValue(header))
	}
	return sent
}

// hook returns nil if there is no hook, or ECI can't run it. One that may fail without harm
// can sleep through a command. List is the name of the parameter for its command.
func (b *containerBuilder) hook(list string, hook *plan.Hook, mayFail bool) *Handler {
	switch {
	case hook == nil:
	case hook.Exec != nil:
		b.t.Done(hook.Field)
		command := b.lead()
		for i, word := range hook.Exec {
			command = append(command, word.Reveal())
			b.checkLastWord(list, command, hook.Field.Child("exec.command"), i, word.Secret())
		}
		return &Handler{Exec: command}
	case hook.HTTP != nil:
		b.t.Done(hook.Field)
		return &Handler{HTTPGet: b.httpGet(hook.HTTP)}
	case hook.Sleep != nil && mayFail:
		b.t.Approximate(hook.Field, podbridge.CodeDiffers, "ECI has no sleep hooks, so the image's own sleep command runs. If it has none, the container is stopped without the wait.")
		return &Handler{Exec: append(b.lead(), "sleep", strconv.FormatInt(int64(*hook.Sleep/time.Second), 10))}
	}
	return nil
}
