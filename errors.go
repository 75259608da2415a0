package podbridge

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Kind sorts errors by what a caller can do about them. A Kind is an error itself,
// so that errors.Is(err, ErrNotFound) works.
type Kind string

const (
	// ErrNotFound means that the pod or workload does not exist.
	ErrNotFound Kind = "not found"
	// ErrInvalid means that the request or a setting is wrong. Trying again won't help.
	ErrInvalid Kind = "invalid"
	// ErrUnsupported means that the back end has no such operation.
	ErrUnsupported Kind = "unsupported"
	// ErrNoCapacity means that the back end has no room now.
	ErrNoCapacity Kind = "no capacity"
	// ErrTransient means that the call may work if repeated. It may also have taken
	// effect already.
	ErrTransient Kind = "transient"
	// ErrDenied means that the back end rejected the credentials, or that its
	// certificate is not trusted.
	ErrDenied Kind = "denied"
	// ErrRefused means that findings keep the pod from running.
	ErrRefused Kind = "refused"
	// ErrMissingReference means that nothing keeps the pod from running but objects
	// that were not given. They may appear later.
	ErrMissingReference Kind = "missing reference"
	// ErrUnreachable means that the back end got to the pod, but the port that was
	// dialled refused or did not answer.
	ErrUnreachable Kind = "unreachable"
)

func (k Kind) Error() string { return string(k) }

// Error is the error type of the whole library. Return it outermost: virtual-kubelet
// looks for the methods NotFound and InvalidInput without unwrapping.
type Error struct {
	Kind Kind
	// Message is the whole text of the error, apart from the findings. It holds no secret.
	Message string
	// Reason, if set on an error of a back end's Create, is the kubelet's word for what
	// the pod waits for, such as "ErrImagePull". The pod then waits without a timeout.
	// With ErrRefused it is why a kubelet rejects the pod, such as "SysctlForbidden".
	Reason string
	// Findings are all findings of a refused pod, the lesser ones too.
	Findings []Finding
	// RetryAfter is how long the back end asked to be left alone, if it did.
	RetryAfter time.Duration
	// Err is the cause, for errors.Is and errors.As. It is not printed.
	Err error
}

// Errorf returns an error of the given kind. It formats as fmt.Errorf does, %w
// included, and keeps the Reason, Findings and RetryAfter of an [Error] that it wraps.
func Errorf(kind Kind, format string, args ...any) *Error {
	err := fmt.Errorf(format, args...)
	e := &Error{Kind: kind, Message: err.Error(), Err: err}
	var inner *Error
	if errors.As(err, &inner) {
		e.Reason, e.Findings, e.RetryAfter = inner.Reason, inner.Findings, inner.RetryAfter
	}
	return e
}

// KindOf returns the kind of the outermost [Error] or [Kind] in err's chain, or ""
// if there is none.
func KindOf(err error) Kind {
	var e *Error
	if errors.As(err, &e) {
		return e.Kind
	}
	var kind Kind
	errors.As(err, &kind)
	return kind
}

// Error returns the message. Without one it lists every refusal, and then the entries
// of a policy that would waive them.
func (e *Error) Error() string {
	if e.Message != "" {
		return e.Message
	}
	var refusals []string
	for _, f := range e.Findings {
		if f.Refuses() {
			refusals = append(refusals, f.describe())
		}
	}
	if len(refusals) == 0 {
		return string(e.Kind)
	}
	return string(e.Kind) + ": " + strings.Join(refusals, "; ") + suggestion(strings.Join(Waivers(e.Findings), ", "))
}

// Is reports whether target is the error's kind. errors.Is goes on to the cause, and so
// also finds the kinds of wrapped errors: to decide what to do, use [KindOf].
func (e *Error) Is(target error) bool { return target == e.Kind }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// NotFound reports whether the kind is [ErrNotFound], for virtual-kubelet's errdefs.
func (e *Error) NotFound() bool { return e.Kind == ErrNotFound }

// InvalidInput reports whether the fault lies with the request, for
// virtual-kubelet's errdefs.
func (e *Error) InvalidInput() bool {
	return e.Kind == ErrInvalid || e.Kind == ErrRefused || e.Kind == ErrUnsupported
}
