package plan

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/internal/newer"
	"github.com/podbridge/podbridge/internal/podspec"
)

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

// dials reports whether the action connects to a port.
func (a *Action) dials() bool { return a.HTTP != nil || a.TCP != nil || a.GRPC != nil }

// HTTPAction is an HTTP GET, which passes with a status from 200 to 399.
type HTTPAction struct {
	Port int32
	// Path starts with a slash, and may end in a query.
	Path string
	// Host replaces the pod's IP.
	Host Part[string]
	// HTTPS asks for TLS. The certificate is not checked.
	HTTPS   Part[bool]
	Headers Part[[]v1.HTTPHeader]
	// Protocol is set if it is not HTTP/1.1. It is then "HTTP2".
	Protocol Part[string]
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

const severalActions = "This can have only one action. Remove the others."

func several(set ...bool) bool {
	first := slices.Index(set, true)
	return first >= 0 && slices.Contains(set[first+1:], true)
}

// action reports false, with a finding, if the action can't be taken. A command is
// expanded only if there is a scope.
func (b *builder) action(c *Container, f *Field, d *purpose, spec *v1.ProbeHandler, literals scope) (Action, bool) {
	switch {
	case several(spec.Exec != nil, spec.HTTPGet != nil, spec.TCPSocket != nil, spec.GRPC != nil):
		b.invalid(f, severalActions)
	case spec.Exec != nil && len(spec.Exec.Command) > 0:
		return Action{Exec: b.argv(f, "exec.command", nil, spec.Exec.Command, literals).Value}, true
	case spec.HTTPGet != nil:
		if port, ok := b.actionPort(c, f, d, "httpGet.port", spec.HTTPGet.Port); ok {
			return Action{HTTP: b.httpAction(f, port, podspec.HTTPGet(*spec.HTTPGet))}, true
		}
	case spec.TCPSocket != nil:
		if port, ok := b.actionPort(c, f, d, "tcpSocket.port", spec.TCPSocket.Port); ok {
			return Action{TCP: &TCPAction{port, part(b, f, "tcpSocket.host", leftActionPart, spec.TCPSocket.Host)}}, true
		}
	case spec.GRPC != nil:
		if port, ok := b.actionPort(c, f, d, "grpc.port", intstr.FromInt32(spec.GRPC.Port)); ok {
			return Action{GRPC: &GRPCAction{
				Port:    port,
				Service: part(b, f, "grpc.service", leftActionPart, ptr.Deref(spec.GRPC.Service, "")),
				TLS:     part(b, f, "grpc.mode", leftActionPart, newer.GRPCMode(spec.GRPC) == "TLS"),
			}}, true
		}
	default:
		b.invalid(f, "This needs an action: a command, a request or a port.")
	}
	return Action{}, false
}

func (b *builder) httpAction(f *Field, port int32, get v1.HTTPGetAction) *HTTPAction {
	protocol := newer.HTTPProtocol(&get)
	return &HTTPAction{
		Port:     port,
		Path:     requestPath(get.Path),
		Host:     part(b, f, "httpGet.host", leftActionPart, get.Host),
		HTTPS:    part(b, f, "httpGet.scheme", leftActionPart, enum(b, f, "httpGet.scheme", get.Scheme, v1.URISchemeHTTP, v1.URISchemeHTTPS)),
		Headers:  partIf(b, len(get.HTTPHeaders) > 0, f, "httpGet.httpHeaders", leftActionPart, slices.Clone(get.HTTPHeaders)),
		Protocol: partIf(b, protocol != "" && protocol != "HTTP1", f, "httpGet.protocol", leftActionPart, protocol),
	}
}

// requestPath returns what a kubelet asks for, which reads the path as a URL and replaces
// its scheme and host.
func requestPath(given string) string {
	if strings.HasPrefix(given, "/") && !strings.HasPrefix(given, "//") {
		return given
	}
	if u, err := url.Parse(given); err == nil && u.Opaque == "" {
		given = u.RequestURI()
	}
	return "/" + strings.TrimPrefix(given, "/")
}

// actionPort resolves a port's name among those of the same container.
func (b *builder) actionPort(c *Container, f *Field, d *purpose, name string, port intstr.IntOrString) (int32, bool) {
	number := port.IntVal
	if port.Type == intstr.String {
		for _, declared := range c.Ports {
			if declared.Name == port.StrVal {
				return declared.Port, true
			}
		}
		parsed, err := strconv.ParseInt(port.StrVal, 10, 32)
		if err != nil {
			b.note(f.Child(name), *d.unusable("The container has no port named "+quote(port.StrVal), "Name the port, or give its number."))
			return 0, false
		}
		number = int32(parsed)
	}
	if !isPort(number) {
		b.invalid(f.Child(name), notAPort)
	}
	return number, isPort(number)
}
