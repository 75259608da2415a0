package eci

import (
	"math"
	"strconv"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// probes sets the container's probes. Startup is its startup probe, even if the host runs that.
func (b *containerBuilder) probes(spec *ContainerSpec, startup *plan.Probe) {
	spec.LivenessProbe = b.probe("LivenessProbe.Exec.Command", b.c.Liveness)
	spec.ReadinessProbe = b.probe("ReadinessProbe.Exec.Command", b.c.Readiness)
	if b.c.Sidecar.Value && spec.ReadinessProbe != nil {
		b.t.Approximate(b.c.Readiness.Field, podbridge.CodeDiffers,
			"ECI starts the containers after a sidecar only once this probe has passed, where a kubelet does not wait for it. Make sure that it can pass without them.")
	}
	if startup != nil {
		b.startupProbe(spec, startup)
	}
}

// startupProbe makes up for the startup probes that ECI lacks, as far as it can.
func (b *containerBuilder) startupProbe(spec *ContainerSpec, startup *plan.Probe) {
	livenessWaits := ""
	if liveness := spec.LivenessProbe; liveness != nil {
		// Without the startup probe to hold it off, the liveness probe would kill a slow starter.
		allowed := int64(startup.LongestTime())
		liveness.InitialDelaySeconds = min(max(liveness.InitialDelaySeconds, allowed), math.MaxInt32)
		livenessWaits = " Its liveness probe waits at least the " + strconv.FormatInt(allowed, 10) + " seconds that this one allows."
	}
	holdsOthers := false
	if b.c.Sidecar.Value && spec.ReadinessProbe == nil {
		// ECI holds the later containers back for a sidecar's readiness probe. One that
		// never fails once it has passed does that as a startup probe would.
		spec.ReadinessProbe = b.probe("ReadinessProbe.Exec.Command", startup)
		if spec.ReadinessProbe != nil {
			spec.ReadinessProbe.FailureThreshold = math.MaxInt32
			holdsOthers = true
		}
	}

	const noRestart = "ECI can't restart one container, so one that fails this probe only stays unready."
	switch byHost := b.c.Startup == nil; {
	case byHost:
		b.t.Approximate(startup.Field, podbridge.CodeDiffers, "The virtual kubelet runs this probe. "+noRestart+livenessWaits)
	case holdsOthers:
		b.t.Approximate(startup.Field, podbridge.CodeDiffers,
			"This is sent as a readiness probe, which holds the later containers back and goes on running after it has passed. "+noRestart+livenessWaits)
	case livenessWaits != "":
		b.t.Drop(startup.Field, podbridge.CodeUnsupported,
			"ECI has no startup probes, so the container counts as started at once."+livenessWaits+" Use a readiness probe to hold traffic back.")
	}
}

// probe returns nil if there is no probe, or ECI can't run it. List is the name of the
// parameter for its command.
func (b *containerBuilder) probe(list string, probe *plan.Probe) *Probe {
	switch {
	case probe == nil:
		return nil
	case len(probe.Exec) > maxProbeWords:
		b.t.Drop(probe.Field, podbridge.CodeUnsupported, "ECI takes at most 20 words in a probe's command, so the probe does not run. Put the command in a script.")
		return nil
	case namesHost(probe):
		b.t.Drop(probe.Field, podbridge.CodeUnsupported, "ECI probes only the pod's own IP, not another host, so the probe does not run. Remove the host, or use an exec probe.")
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
	b.action(sent, list, probe)
	return sent
}

func namesHost(probe *plan.Probe) bool {
	return probe.HTTP != nil && probe.HTTP.Host.Set() || probe.TCP != nil && probe.TCP.Host.Set()
}

func needsMoreThanAGet(probe *plan.Probe) bool {
	return probe.HTTP != nil && (probe.HTTP.Headers.Set() || probe.HTTP.Protocol.Set())
}

// action sets what a probe does. A request that ECI can't make in full becomes a check of
// its port: with parts left out it could fail for good, and kill a healthy container.
func (b *containerBuilder) action(sent *Probe, list string, probe *plan.Probe) {
	switch f, get := probe.Field, probe.HTTP; {
	case probe.Exec != nil:
		sent.Exec.Command = b.words(list, f.Child("exec.command"), probe.Exec)
	case probe.TCP != nil:
		sent.TCPSocket.Port = probe.TCP.Port
	case probe.GRPC != nil:
		sent.TCPSocket.Port = probe.GRPC.Port
		const message = "ECI has no gRPC probes, so it checks only that the port takes connections. For the health service's answer, use an exec probe."
		b.t.Approximate(f.Child("grpc"), podbridge.CodeDiffers, message)
		b.dropEach(message, probe.GRPC.Service.Field, probe.GRPC.TLS.Field)
	case needsMoreThanAGet(probe):
		sent.TCPSocket.Port = get.Port
		b.dropEach("ECI's HTTP probes take no headers or protocol, so it checks only that the port takes connections. Remove those, or use an exec probe.",
			get.Headers.Field, get.Protocol.Field, get.HTTPS.Field)
	default:
		sent.HTTPGet = b.httpGet(get)
	}
}

func (b *builder) dropEach(message string, fields ...*plan.Field) {
	for _, f := range fields {
		b.t.Drop(f, podbridge.CodeUnsupported, message)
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
		command := make([]string, len(hook.Exec))
		for i, word := range hook.Exec {
			command[i] = word.Reveal()
			b.checkWord(list, hook.Field.Child("exec.command"), i, command[i], word.Secret())
		}
		return &Handler{Exec: command}
	case hook.HTTP != nil:
		b.t.Done(hook.Field)
		return &Handler{HTTPGet: b.httpGet(hook.HTTP)}
	case hook.Sleep != nil && mayFail:
		b.t.Approximate(hook.Field, podbridge.CodeDiffers, "ECI has no sleep hooks, so the image's own sleep command runs. If it has none, the container is stopped without the wait.")
		return &Handler{Exec: []string{"sleep", strconv.FormatInt(int64(*hook.Sleep/time.Second), 10)}}
	}
	return nil
}
