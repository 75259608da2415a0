package plan

// A table is a map that allocates nothing while it is small, as most of a pod's are. The
// zero table is empty.
type table[V any] struct {
	keys   [8]string
	values [8]V
	count  int
	more   map[string]V
}

func (t *table[V]) get(key string) (V, bool) {
	for i, k := range t.keys[:t.count] {
		if k == key {
			return t.values[i], true
		}
	}
	value, ok := t.more[key]
	return value, ok
}

// set reports whether the key was there before.
func (t *table[V]) set(key string, value V) (replaced bool) {
	for i, k := range t.keys[:t.count] {
		if k == key {
			t.values[i] = value
			return true
		}
	}
	if t.count < len(t.keys) {
		t.keys[t.count], t.values[t.count] = key, value
		t.count++
		return false
	}
	if t.more == nil {
		t.more = map[string]V{}
	}
	before := len(t.more)
	t.more[key] = value
	return len(t.more) == before
}
