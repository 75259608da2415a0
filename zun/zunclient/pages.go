package zunclient

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/retry"
)

// A header is what tells whose an item of a list is.
type header struct {
	UUID, Name string
	Labels     map[string]string
}

// A listing reads those items of a collection that are this node's.
type listing[T any] struct {
	// collection is "capsules", "containers" or "registries".
	collection string
	// name, if set, asks only for the items of that name. Capsules have no such filter.
	name   string
	header func(*T) header
	ours   func(header) bool
}

// An item is anybody's. Zun does not validate all that its users store, and another's odd
// item must not spoil the list.
type item[T any] struct {
	header
	value T
	// unreadable is set if only the header could be read.
	unreadable bool
}

// read returns the items, oldest first.
//
// Zun's link to the next page loses the endpoint's path prefix, so the marker is taken
// from the last item. If that has been deleted meanwhile, read steps back, further each time.
func (l listing[T]) read(ctx context.Context, c *Client) ([]T, error) {
	var own []T
	var markers []string
	seen := map[string]bool{}
	for back := 1; ; {
		marker := ""
		if len(markers) > 0 {
			marker = markers[len(markers)-1]
		}
		page, err := retry.Do(ctx, c.cfg.Retry, func(ctx context.Context) (page[T], error) { return l.page(ctx, c, marker) })
		if podbridge.KindOf(err) == podbridge.ErrNotFound && marker != "" {
			markers = markers[:max(0, len(markers)-back)]
			back *= 2
			continue
		}
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(page.items, func(one item[T]) bool { return one.UUID == marker }) {
			return nil, l.failure("the server ignores the page marker")
		}
		for _, one := range page.items {
			if l.ours(one.header) && !seen[one.UUID] {
				if one.unreadable {
					return nil, l.failure(one.UUID + " can't be read")
				}
				own = append(own, one.value)
			}
			markers = append(markers, one.UUID)
			seen[one.UUID] = true
		}
		if !page.more {
			return own, nil
		}
	}
}

type page[T any] struct {
	items []item[T]
	more  bool
}

func (l listing[T]) page(ctx context.Context, c *Client, marker string) (page[T], error) {
	query := url.Values{"sort_key": {"id"}, "sort_dir": {"asc"}}
	if marker != "" {
		query.Set("marker", marker)
	}
	if l.name != "" {
		query.Set("name", l.name)
	}
	type answer struct {
		Capsules, Containers, Registries []json.RawMessage
		Next                             string
	}
	a, err := get[answer](ctx, c, "list "+l.collection, l.collection+"?"+query.Encode())
	if err != nil {
		return page[T]{}, err
	}
	raws := map[string][]json.RawMessage{"capsules": a.Capsules, "containers": a.Containers, "registries": a.Registries}[l.collection]
	p := page[T]{items: make([]item[T], len(raws)), more: a.Next != ""}
	for i, raw := range raws {
		p.items[i] = l.decode(raw)
	}
	if raws == nil || p.more && len(raws) == 0 || slices.ContainsFunc(p.items, func(one item[T]) bool { return one.UUID == "" }) {
		return page[T]{}, l.failure("the answer is no page of " + l.collection)
	}
	return p, nil
}

func (l listing[T]) decode(raw json.RawMessage) item[T] {
	var one item[T]
	if json.Unmarshal(raw, &one.value) == nil {
		one.header = l.header(&one.value)
		return one
	}
	one.unreadable = true
	_ = json.Unmarshal(raw, &one.header) // This reads all that has the right type.
	return one
}

func (l listing[T]) failure(problem string) error {
	return podbridge.Errorf(podbridge.ErrTransient, "zun: list %s: %s", l.collection, problem)
}
