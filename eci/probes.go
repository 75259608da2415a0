package eci

import (
	"strconv"
	"time"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

func (p *process) probes() {
	var startupTime int64
	if startup := p.c.Startup; startup != nil {
		startupTime = seconds(startup.InitialDelay) + seconds(startup.Period)*int64(startup.FailureThreshold.Value)
	}
	// Without the startup probe to hold it off, the liveness probe would kill a slow starter.
	if p.probe("LivenessProbe.", p.c.Liveness, startupTime) && p.c.Startup != nil {
		p.t.Drop(p.c.Startup.Field, podbridge.CodeUnsupported, "ECI has no startup probes, so the container counts as started at once. Its liveness probe waits at least the "+
			strconv.FormatInt(startupTime, 10)+" seconds that this one allows. Use a readiness probe to hold traffic back.")
	}
	p.probe("ReadinessProbe.", p.c.Readiness, 0)
}

func seconds(d plan.Part[time.Duration]) int64 { return int64(d.Value / time.Second) }

// probe puts a probe that starts no sooner than leastDelay, and reports whether it could.
func (p *process) probe(prefix string, probe *plan.Probe, leastDelay int64) bool {
	if probe == nil {
		return false
	}
	defer p.leave(p.enter(prefix))
	if !p.action(probe) {
		return false
	}
	p.t.Done(probe.Field, probe.InitialDelay.Field, probe.SuccessThreshold.Field)
	if delay := max(seconds(probe.InitialDelay), leastDelay); delay > 0 {
		p.putInt("InitialDelaySeconds", min(delay, 1<<31-1))
	}
	p.putSeconds("PeriodSeconds", probe.Period)
	p.putSeconds("TimeoutSeconds", probe.Timeout)
	p.putInt("FailureThreshold", int64(probe.FailureThreshold.Take(p.t)))
	p.put("SuccessThreshold", "1")
	if probe.SuccessThreshold.Value > 1 {
		p.t.Approximate(probe.SuccessThreshold.Field, podbridge.CodeDiffers, "ECI takes no threshold but 1, so one success makes the container Ready. Let the probe pass only once that holds.")
	}
	return true
}

// action puts what a probe does. A request that ECI can't make in full becomes a check of
// its port: with parts left out it could fail for good, and kill a healthy container.
func (p *process) action(probe *plan.Probe) bool {
	f, get := probe.Field, probe.HTTP
	switch {
	case len(probe.Exec) > maxProbeWords:
		p.t.Drop(f, podbridge.CodeUnsupported, "ECI takes at most 20 words in a probe's command, so the probe does not run. Put the command in a script.")
		return false
	case get != nil && get.Host.Set(), probe.TCP != nil && probe.TCP.Host.Set():
		p.t.Drop(f, podbridge.CodeUnsupported, "ECI probes only the pod's own IP, not another host, so the probe does not run. Remove the host, or use an exec probe.")
		return false
	case probe.Exec != nil:
		p.words("Exec.Command", f.Child("exec.command"), probe.Exec)
	case probe.TCP != nil:
		p.putInt("TcpSocket.Port", int64(probe.TCP.Port))
	case probe.GRPC != nil:
		p.putInt("TcpSocket.Port", int64(probe.GRPC.Port))
		const message = "ECI has no gRPC probes, so it checks only that the port takes connections. For the health service's answer, use an exec probe."
		p.t.Approximate(f.Child("grpc"), podbridge.CodeDiffers, message)
		p.dropEach(message, probe.GRPC.Service.Field, probe.GRPC.TLS.Field)
	case get.Headers.Set(), get.Protocol.Set():
		p.putInt("TcpSocket.Port", int64(get.Port))
		p.dropEach("ECI's HTTP probes take no headers or protocol, so it checks only that the port takes connections. Remove those, or use an exec probe.",
			get.Headers.Field, get.Protocol.Field, get.HTTPS.Field)
	default:
		p.request("HttpGet.", get)
	}
	return true
}

func (b *builder) dropEach(message string, fields ...*plan.Field) {
	for _, f := range fields {
		b.t.Drop(f, podbridge.CodeUnsupported, message)
	}
}

func (b *builder) request(prefix string, get *plan.HTTPAction) {
	defer b.leave(b.enter(prefix))
	b.put("Path", get.Path)
	b.putInt("Port", int64(get.Port))
	scheme := "HTTP"
	if get.HTTPS.Take(b.t) {
		scheme = "HTTPS"
	}
	b.put("Scheme", scheme)
	b.putIfSet("Host", get.Host.Take(b.t))
	for i, header := range get.Headers.Take(b.t) {
		b.putPair("HttpHeader", i+1, header.Name, header.Value)
	}
}

// hook puts a hook. One that may fail without harm can sleep through a command.
func (b *builder) hook(prefix string, hook *plan.Hook, mayFail bool) {
	if hook == nil {
		return
	}
	defer b.leave(b.enter(prefix))
	switch {
	case hook.Exec != nil:
		b.t.Done(hook.Field)
		command := hook.Field.Child("exec.command")
		for i, word := range hook.Exec {
			b.word("Exec", command, i, word.Reveal(), word.Secret())
		}
	case hook.HTTP != nil:
		b.t.Done(hook.Field)
		b.request("HttpGet", hook.HTTP)
	case hook.Sleep != nil && mayFail:
		b.putList("Exec", []string{"sleep", strconv.FormatInt(int64(*hook.Sleep/time.Second), 10)})
		b.t.Approximate(hook.Field, podbridge.CodeDiffers, "ECI has no sleep hooks, so the image's own sleep command runs. If it has none, the container is stopped without the wait.")
	}
}
