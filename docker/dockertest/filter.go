package dockertest

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/filters"
)

const maxBody = 256 << 20

func readBody(r *http.Request) ([]byte, error) {
	return io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBody))
}

// An index finds objects by "key=value", so that looking one pod up among ten
// thousand does not scan them all.
type index[T comparable] map[string]map[T]struct{}

func (x index[T]) add(v T, labels map[string]string) {
	for key, value := range labels {
		pair := key + "=" + value
		if x[pair] == nil {
			x[pair] = map[T]struct{}{}
		}
		x[pair][v] = struct{}{}
	}
}

func (x index[T]) remove(v T, labels map[string]string) {
	for key, value := range labels {
		pair := key + "=" + value
		delete(x[pair], v)
		if len(x[pair]) == 0 {
			delete(x, pair)
		}
	}
}

// match returns the objects that pass a request's filters, of which only "label" is served.
func (x index[T]) match(c call, all map[string]T, labels func(T) map[string]string) ([]T, error) {
	args, err := filters.FromJSON(c.query("filters"))
	if err != nil {
		return nil, err
	}
	if err := args.Validate(map[string]bool{"label": true}); err != nil {
		return nil, fmt.Errorf("%w (dockertest filters by label only)", err)
	}
	return x.having(args.Get("label"), all, labels), nil
}

// having returns the objects that have every label, each given as "key" or "key=value".
func (x index[T]) having(wanted []string, all map[string]T, labels func(T) map[string]string) []T {
	candidates, fewest := maps.Values(all), len(all)
	for _, pair := range wanted {
		if strings.Contains(pair, "=") && len(x[pair]) < fewest {
			candidates, fewest = maps.Keys(x[pair]), len(x[pair])
		}
	}
	var found []T
	for v := range candidates {
		lacks := func(pair string) bool {
			key, want, exact := strings.Cut(pair, "=")
			got, ok := labels(v)[key]
			return !ok || exact && got != want
		}
		if !slices.ContainsFunc(wanted, lacks) {
			found = append(found, v)
		}
	}
	return found
}
