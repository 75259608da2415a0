package nomad

import (
	"encoding/base64"
	"maps"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/nomad/api"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
)

const (
	// variableSize is Nomad's limit on the names and values of a Variable's items.
	variableSize = 64 << 10
	// gateSize is kept free for the gate and the client's notes, and gateSizePerTask for each task's.
	gateSize, gateSizePerTask = 6 << 10, 1 << 10

	noRoomForSecret = "The pod's secret values don't fit in the 120 KiB of Nomad Variables that a job can read. Give the pod fewer or smaller ones."
)

var ownerLabel, _ = podbridge.OwnerLabel("", "")

// secretStores fills the two Variables that all tasks of a job may read. Each also holds the
// pod's identity, since it can outlive the job.
type secretStores struct {
	identity map[string]string
	stores   [2]store
	refs     map[string]secretRef
	names    map[string]int
}

type store struct {
	path  string
	items map[string]string
	room  int
}

// gateStore is the store that also holds the gate.
const gateStore = 1

// putBesideGate adds an item that the client may change, with room for it to double.
func (v *secretStores) putBesideGate(name, value string) {
	s := &v.stores[gateStore]
	s.items[name], s.room = value, s.room-len(name)-2*len(value)
}

// A secretRef is where a secret value is.
type secretRef struct {
	store int
	item  string
}

func (v *secretStores) open(jobID string, labels map[string]string, tasks int) {
	room := variableSize
	v.identity = map[string]string{}
	for key, value := range labels {
		if key != ownerLabel { // The path tells the owner already.
			v.identity[key], room = value, room-len(key)-len(value)
		}
	}
	v.stores = [2]store{{path: podjob.SecretsPath(jobID), room: room}, {path: podjob.GatePath(jobID), room: room - gateSize - tasks*gateSizePerTask, items: maps.Clone(v.identity)}}
}

// put stores a value once, under a name made from the hint. Names don't depend on values,
// so a job still finds its secrets if they changed between two tries to create it.
func (v *secretStores) put(hint, value string) (secretRef, bool) {
	if ref, ok := v.refs[value]; ok {
		return ref, true
	}
	if len(value) > variableSize {
		return secretRef{}, false
	}
	if v.refs == nil {
		v.refs, v.names = map[string]secretRef{}, map[string]int{}
	}
	kind, stored := podjob.TextItem, value
	if !utf8.ValidString(value) {
		kind, stored = podjob.FileItem, base64.StdEncoding.EncodeToString([]byte(value))
	}
	item := v.name(kind + identifier(hint))
	for i := range v.stores {
		if s, size := &v.stores[i], len(item)+len(stored); size <= s.room {
			if s.items == nil {
				s.items = maps.Clone(v.identity)
			}
			s.items[item], s.room = stored, s.room-size
			v.refs[value] = secretRef{i, item}
			return v.refs[value], true
		}
	}
	return secretRef{}, false
}

// name returns an item's name that was not given out before.
func (v *secretStores) name(wanted string) string {
	name := wanted
	for v.names[name] > 0 {
		v.names[wanted]++
		name = wanted + "_" + strconv.Itoa(v.names[wanted])
	}
	v.names[name]++
	return name
}

// identifier returns a short name that a Go template can use as a field's.
func identifier(s string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, s[:min(len(s), 48)])
}

// with returns the action that waits for a store's Variable. It needs an "end".
func (v *secretStores) with(store int) string {
	return `{{ with $v` + strconv.Itoa(store) + ` := nomadVar "` + v.stores[store].path + `" }}`
}

// template returns a template that renders to the value at r.
func (v *secretStores) template(r secretRef) string {
	return v.with(r.store) + "{{ " + r.expression() + " }}{{ end }}"
}

// expression returns the template expression of a value, for use inside with.
func (r secretRef) expression() string {
	value := "$v" + strconv.Itoa(r.store) + "." + r.item + ".Value"
	if strings.HasPrefix(r.item, podjob.TextItem) {
		return value
	}
	return "(base64Decode " + value + ")"
}

// variables ends the filling.
func (v *secretStores) variables(namespace string, gate podjob.Gate) []*api.Variable {
	gate.Write(v.stores[gateStore].items)
	variables := make([]*api.Variable, 0, len(v.stores))
	for _, s := range v.stores {
		if s.items != nil {
			variables = append(variables, &api.Variable{Namespace: namespace, Path: s.path, Items: s.items})
		}
	}
	return variables
}
