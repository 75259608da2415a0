package zunclient

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
)

// A collection is one of Zun's kinds of resource, whose items are read into a T.
type collection[T any] string

const (
	capsules   collection[capsule] = "capsules"
	containers collection[plain]   = "containers"
	logins     collection[header]  = "registries"
)

// A header is what tells whose an item is.
type header struct {
	UUID, Name string
	Labels     map[string]string
}

// An item is anybody's. Zun does not validate all that its users store, and another's odd
// item must not spoil a list, so only the header is read at first.
type item struct {
	header
	raw []byte
}

func (i *item) UnmarshalJSON(data []byte) error {
	i.raw = slices.Clone(data)
	_ = json.Unmarshal(data, &i.header) // This reads all that has the right type.
	return nil
}

// find returns the wanted items of a name, oldest first. It takes one call unless several have the name.
func (k collection[T]) find(ctx context.Context, c *Client, name string, want func(header) bool) ([]T, error) {
	named := func(h header) bool { return h.Name == name && want(h) }
	found, err := k.show(ctx, c, name, named)
	if !errors.Is(err, errConflict) {
		return found, err
	}
	// A list of containers is up to a minute old, so each is read again.
	listed, err := collection[header](k).list(ctx, c, name, named)
	for _, h := range listed {
		one, err := k.show(ctx, c, h.UUID, named)
		if err != nil {
			return nil, err
		}
		found = append(found, one...)
	}
	return found, err
}

// show returns the item with a name or UUID, if it exists and is wanted.
func (k collection[T]) show(ctx context.Context, c *Client, ref string, want func(header) bool) ([]T, error) {
	op := "get " + string(k) + "/" + ref
	one, err := get(ctx, c, op, string(k)+"/"+url.PathEscape(ref), func(one item) bool { return one.UUID != "" })
	if podbridge.KindOf(err) == podbridge.ErrNotFound {
		return nil, nil
	}
	if err != nil || !want(one.header) {
		return nil, err
	}
	value, err := httpx.Decode[T]("zun: "+op, one.raw)
	return []T{value}, err
}

// list returns the wanted items, oldest first. A name only saves work: capsules have no such filter.
//
// Zun's link to the next page loses the endpoint's path prefix, so the marker is taken
// from the last item. If that has been deleted meanwhile, list steps back, further each time.
func (k collection[T]) list(ctx context.Context, c *Client, name string, want func(header) bool) ([]T, error) {
	var wanted []T
	markers := []string{""}
	seen := map[string]bool{}
	for back, more := 1, true; more; {
		items, next, err := k.page(ctx, c, name, markers[len(markers)-1])
		if podbridge.KindOf(err) == podbridge.ErrNotFound && len(markers) > 1 {
			markers, back = markers[:max(1, len(markers)-back)], 2*back
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, one := range items {
			if want(one.header) && !seen[one.UUID] {
				value, err := httpx.Decode[T]("zun: list "+string(k), one.raw)
				if err != nil {
					return nil, err
				}
				wanted = append(wanted, value)
			}
			markers, seen[one.UUID] = append(markers, one.UUID), true
		}
		more = next
	}
	return wanted, nil
}

func (k collection[T]) page(ctx context.Context, c *Client, name, marker string) (items []item, more bool, err error) {
	query := url.Values{"sort_key": {"id"}, "sort_dir": {"asc"}}
	if marker != "" {
		query.Set("marker", marker)
	}
	if name != "" && string(k) != string(capsules) {
		query.Set("name", name)
	}
	type answer struct {
		Capsules, Containers, Registries []item
		Next                             string
	}
	_, err = get(ctx, c, "list "+string(k), string(k)+"?"+query.Encode(), func(a answer) bool {
		items, more = map[string][]item{"capsules": a.Capsules, "containers": a.Containers, "registries": a.Registries}[string(k)], a.Next != ""
		// A server that ignores the marker would be read for ever.
		odd := slices.ContainsFunc(items, func(one item) bool { return one.UUID == "" || one.UUID == marker })
		return items != nil && !odd && (len(items) > 0 || !more)
	})
	return items, more, err
}

// get reads a document, and tries again by the retry policy. If valid is set, it tells Zun's
// answer from whatever else a gateway may send.
func get[T any](ctx context.Context, c *Client, op, path string, valid func(T) bool) (T, error) {
	return retry.Do(ctx, c.cfg.Retry, func(ctx context.Context) (T, error) {
		value, err := ask[T](ctx, c, call{op: op, method: http.MethodGet, path: path})
		if err == nil && valid != nil && !valid(value) {
			err = podbridge.Errorf(podbridge.ErrTransient, "zun: %s: the answer is not what Zun sends", op)
		}
		return value, err
	})
}

// ask makes a call once, and reads its answer.
func ask[T any](ctx context.Context, c *Client, request call) (value T, err error) {
	data, err := c.session.send(ctx, request)
	if err != nil {
		return value, err
	}
	return httpx.Decode[T]("zun: "+request.op, data)
}

// remove asks Zun to delete an item, and tries again by the retry policy.
func (k collection[T]) remove(ctx context.Context, c *Client, uuid string) error {
	path := string(k) + "/" + url.PathEscape(uuid)
	return retry.Run(ctx, c.cfg.Retry, func(ctx context.Context) error {
		_, err := c.session.send(ctx, call{op: "delete " + path, method: http.MethodDelete, path: path})
		return clientkit.IgnoreNotFound(err)
	})
}
