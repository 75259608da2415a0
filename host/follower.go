package host

import (
	"context"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/clock"
)

// An objectList is the list of one kind of object.
type objectList interface {
	runtime.Object
	metav1.ListInterface
}

// A follower lists and watches one object by its name, which is all that a node may do. A node has
// thousands of them, and client-go's reflector takes twice the memory.
type follower[L objectList] struct {
	client interface {
		List(context.Context, metav1.ListOptions) (L, error)
		Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
	}
	name string
	// seen gets each version of the object, and nil if there is none.
	seen func(runtime.Object)
}

// run follows the object until ctx ends. It starts over after each watch, with a reflector's delays.
func (f follower[L]) run(ctx context.Context, failed func(error)) {
	delay := wait.Backoff{Duration: 800 * time.Millisecond, Factor: 2, Jitter: 1, Steps: math.MaxInt, Cap: 30 * time.Second}.
		DelayWithReset(clock.RealClock{}, 2*time.Minute)
	for ctx.Err() == nil {
		events, err := f.listAndWatch(ctx)
		if err == nil {
			err = f.read(ctx, events)
		}
		if err != nil && ctx.Err() == nil {
			failed(err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(delay()):
		}
	}
}

func (f follower[L]) listAndWatch(ctx context.Context) (watch.Interface, error) {
	opts := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, f.name).String()}
	list, err := f.client.List(ctx, opts)
	if err != nil {
		return nil, err
	}
	var found runtime.Object
	items, _ := meta.ExtractList(list) // It is a list.
	for _, item := range items {
		if f.is(item) {
			found = item
		}
	}
	f.seen(found)
	opts.ResourceVersion = list.GetResourceVersion()
	return f.client.Watch(ctx, opts)
}

// read takes in events until the watch or ctx ends.
func (f follower[L]) read(ctx context.Context, events watch.Interface) error {
	defer events.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case event, open := <-events.ResultChan():
			switch {
			case !open:
				return nil
			case event.Type == watch.Error:
				return apierrors.FromObject(event.Object)
			case !f.is(event.Object):
			case event.Type == watch.Deleted:
				f.seen(nil)
			default:
				f.seen(event.Object)
			}
		}
	}
}

// is checks the name, since client-go's fake ignores selectors.
func (f follower[L]) is(object runtime.Object) bool {
	return object.(metav1.Object).GetName() == f.name
}
