package clientkit

import "github.com/podbridge/podbridge"

// Because returns an error whose Reason tells what a pod or a container waits for.
func Because(reason string, kind podbridge.Kind, format string, args ...any) error {
	err := podbridge.Errorf(kind, format, args...)
	err.Reason = reason
	return err
}

// Ignore returns err, or nil if it is of the given kind.
func Ignore(err error, kind podbridge.Kind) error {
	if podbridge.KindOf(err) == kind {
		return nil
	}
	return err
}

// IgnoreNotFound returns err, or nil if it says that the object is not there.
func IgnoreNotFound(err error) error { return Ignore(err, podbridge.ErrNotFound) }
