package plan

import (
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
)

// Probe is a liveness, readiness or startup probe.
type Probe struct {
	// Field is marked by an adapter that runs the action, to the probe's effect.
	Field *Field
	Action
	// Timeout, Period and the thresholds are always set.
	InitialDelay, Timeout, Period      Part[time.Duration]
	SuccessThreshold, FailureThreshold Part[int32]
	// GracePeriod replaces the pod's when the probe's failure stops the container.
	GracePeriod Part[time.Duration]
}

// Hook is a postStart or preStop hook.
type Hook struct {
	Field *Field
	Action
}

// Action is what a probe or hook does. Exactly one of its fields is set.
type Action struct {
	// Exec is a command to run in the container, expanded as a kubelet would.
	Exec []Text
	HTTP *HTTPAction
	TCP  *TCPAction
	GRPC *GRPCAction
	// Sleep is for hooks only.
	Sleep *time.Duration
}

// HTTPAction is an HTTP GET, which passes with a status from 200 to 399.
type HTTPAction struct {
	Port int32
	// Path may end in a query.
	Path string
	// Host replaces the pod's IP.
	Host Part[string]
	// HTTPS asks for TLS. The certificate is not checked.
	HTTPS   Part[bool]
	Headers Part[[]v1.HTTPHeader]
	// Protocol is set if it is not HTTP/1.1.
	Protocol Part[v1.HTTPProtocol]
}

// TCPAction passes if a connection can be opened.
type TCPAction struct {
	Port int32
	// Host replaces the pod's IP.
	Host Part[string]
}

// GRPCAction is a call of gRPC's health service.
type GRPCAction struct {
	Port    int32
	Service Part[string]
	// TLS asks for TLS. The certificate is not checked.
	TLS Part[bool]
}

func (b *builder) probes(c *Container, spec *v1.Container) {
	c.Liveness = b.probe(c, spec, "livenessProbe", leftLiveness, spec.LivenessProbe)
	c.Readiness = b.probe(c, spec, "readinessProbe", leftReadiness, spec.ReadinessProbe)
	c.Startup = b.probe(c, spec, "startupProbe", leftStartup, spec.StartupProbe)
	if life := spec.Lifecycle; life != nil {
		c.PostStart = b.hook(c, "lifecycle.postStart", life.PostStart)
		c.PreStop = b.hook(c, "lifecycle.preStop", life.PreStop)
		c.StopSignal = part(b, c.Field, "lifecycle.stopSignal", leftStopSignal, ptr.Deref(life.StopSignal, ""))
	}
}

func (b *builder) probe(c *Container, container *v1.Container, name string, left *leftover, given *v1.Probe) *Probe {
	if given == nil {
		return nil
	}
	f, spec := b.field(c.Field, name, left), podspec.Probe(*given)
	var literals scope
	if spec.Exec != nil {
		literals = literalEnv(container.Env, b.opts.EnvResolved)
	}
	action, ok := b.action(c, f, &spec.ProbeHandler, literals)
	if !ok {
		f.left = nil
		return nil
	}
	timing := func(name string, value, byDefault int32) Part[int32] {
		p := part(b, f, name, leftProbeTiming, value)
		if value < 0 {
			b.invalid(p.Field, "The number is negative.")
		} else if p.Set() {
			p.Field.defaultIf(value == byDefault)
		}
		return p
	}
	duration := func(p Part[int32]) Part[time.Duration] { return Part[time.Duration]{p.Field, seconds(p.Value)} }
	return &Probe{
		Field:            f,
		Action:           action,
		InitialDelay:     duration(timing("initialDelaySeconds", spec.InitialDelaySeconds, 0)),
		Timeout:          duration(timing("timeoutSeconds", spec.TimeoutSeconds, podspec.ProbeTimeout)),
		Period:           duration(timing("periodSeconds", spec.PeriodSeconds, podspec.ProbePeriod)),
		SuccessThreshold: timing("successThreshold", spec.SuccessThreshold, podspec.ProbeSuccessThreshold),
		FailureThreshold: timing("failureThreshold", spec.FailureThreshold, podspec.ProbeFailureThreshold),
		GracePeriod:      part(b, f, "terminationGracePeriodSeconds", leftGracePeriod, seconds(ptr.Deref(spec.TerminationGracePeriodSeconds, 0))),
	}
}

func (b *builder) hook(c *Container, name string, spec *v1.LifecycleHandler) *Hook {
	if spec == nil {
		return nil
	}
	f := b.field(c.Field, name, leftHook)
	if spec.Sleep != nil {
		return &Hook{f, Action{Sleep: new(seconds(spec.Sleep.Seconds))}}
	}
	if spec.TCPSocket != nil {
		f.left = ignored("A hook can't open a TCP connection, on a kubelet either. Use exec, httpGet or sleep.")
		return nil
	}
	action, ok := b.action(c, f, &v1.ProbeHandler{Exec: spec.Exec, HTTPGet: spec.HTTPGet}, nil)
	if !ok {
		f.left = nil
		return nil
	}
	return &Hook{f, action}
}

// action reports false, with a finding, if the action can't be taken. A command is
// expanded only if there is a scope.
func (b *builder) action(c *Container, f *Field, spec *v1.ProbeHandler, literals scope) (Action, bool) {
	switch {
	case spec.Exec != nil && len(spec.Exec.Command) > 0:
		return Action{Exec: b.argv(f, "exec.command", nil, spec.Exec.Command, literals).Value}, true
	case spec.HTTPGet != nil:
		if port, ok := b.actionPort(c, f, "httpGet.port", spec.HTTPGet.Port); ok {
			return Action{HTTP: b.httpAction(f, port, podspec.HTTPGet(*spec.HTTPGet))}, true
		}
	case spec.TCPSocket != nil:
		if port, ok := b.actionPort(c, f, "tcpSocket.port", spec.TCPSocket.Port); ok {
			return Action{TCP: &TCPAction{port, part(b, f, "tcpSocket.host", leftActionPart, spec.TCPSocket.Host)}}, true
		}
	case spec.GRPC != nil:
		if port, ok := b.actionPort(c, f, "grpc.port", intstr.FromInt32(spec.GRPC.Port)); ok {
			return Action{GRPC: &GRPCAction{
				Port:    port,
				Service: part(b, f, "grpc.service", leftActionPart, ptr.Deref(spec.GRPC.Service, "")),
				TLS:     part(b, f, "grpc.mode", leftActionPart, ptr.Deref(spec.GRPC.Mode, "") == v1.GRPCProbeModeTLS),
			}}, true
		}
	default:
		b.invalid(f, "This needs an action: a command, a request or a port.")
	}
	return Action{}, false
}

func (b *builder) httpAction(f *Field, port int32, get v1.HTTPGetAction) *HTTPAction {
	protocol := ptr.Deref(get.Protocol, v1.HTTPProtocolHTTP1)
	return &HTTPAction{
		Port:     port,
		Path:     get.Path,
		Host:     part(b, f, "httpGet.host", leftActionPart, get.Host),
		HTTPS:    part(b, f, "httpGet.scheme", leftActionPart, get.Scheme == v1.URISchemeHTTPS),
		Headers:  partIf(b, len(get.HTTPHeaders) > 0, f, "httpGet.httpHeaders", leftActionPart, slices.Clone(get.HTTPHeaders)),
		Protocol: partIf(b, protocol != v1.HTTPProtocolHTTP1, f, "httpGet.protocol", leftActionPart, protocol),
	}
}

// actionPort resolves a port's name among those of the same container.
func (b *builder) actionPort(c *Container, f *Field, name string, port intstr.IntOrString) (int32, bool) {
	number := port.IntVal
	if port.Type == intstr.String {
		for _, declared := range c.Ports {
			if declared.Name == port.StrVal {
				return declared.Port, true
			}
		}
		parsed, err := strconv.ParseInt(port.StrVal, 10, 32)
		if err != nil {
			b.report(f.Child(name), podbridge.Dropped, podbridge.CodeIgnored,
				"The container has no port named "+strconv.Quote(port.StrVal)+", so this never runs, on a kubelet either. Name the port, or give its number.")
			return 0, false
		}
		number = int32(parsed)
	}
	if !isPort(number) {
		b.invalid(f.Child(name), notAPort)
	}
	return number, isPort(number)
}
