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
	// gateSize is kept free for the gate: an allocation's ID, and a hundred tasks' names.
	gateSize = 8 << 10

	noRoomForSecret = "The pod's secret values don't fit in the 120 KiB of Nomad Variables that a job can read. Give the pod fewer or smaller ones."
)

var ownerLabel, _ = podbridge.OwnerLabel("", "")

// A vault fills the two Variables that all tasks of a job may read. Each also holds the
// pod's identity, since it can outlive the job.
type vault struct {
	identity map[string]string
	shelves  [2]shelf
	refs     map[string]secretRef
	names    map[string]int
}

type shelf struct {
	path  string
	items map[string]string
	room  int
}

// A secretRef is where a secret value is.
type secretRef struct {
	shelf int
	item  string
}

func (v *vault) open(jobID string, labels map[string]string) {
	room := variableSize
	v.identity = map[string]string{}
	for key, value := range labels {
		if key != ownerLabel { // The path tells the owner already.
			v.identity[key], room = value, room-len(key)-len(value)
		}
	}
	v.shelves = [2]shelf{{path: podjob.SecretsPath(jobID), room: room}, {path: podjob.GatePath(jobID), room: room - gateSize}}
}

// put stores a value once, under a name made from the hint. Names don't depend on values,
// so a job still finds its secrets if they changed between two tries to create it.
func (v *vault) put(hint, value string) (secretRef, bool) {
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
	for i := range v.shelves {
		if s, size := &v.shelves[i], len(item)+len(stored); size <= s.room {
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
func (v *vault) name(wanted string) string {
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

// with returns the action that waits for a shelf's Variable. It needs an "end".
func (v *vault) with(shelf int) string {
	return `{{ with $v` + strconv.Itoa(shelf) + ` := nomadVar "` + v.shelves[shelf].path + `" }}`
}

// expression returns the template expression of a secret, for use inside with.
func (r secretRef) expression() string {
	value := "$v" + strconv.Itoa(r.shelf) + "." + r.item + ".Value"
	if strings.HasPrefix(r.item, podjob.FileItem) {
		return "(base64Decode " + value + ")"
	}
	return value
}

// variables ends the use of the vault.
func (v *vault) variables(namespace string, gate podjob.Gate) []*api.Variable {
	if v.shelves[1].items == nil {
		v.shelves[1].items = v.identity
	}
	gate.Write(v.shelves[1].items)
	variables := make([]*api.Variable, 0, len(v.shelves))
	for _, s := range v.shelves {
		if s.items != nil {
			variables = append(variables, &api.Variable{Namespace: namespace, Path: s.path, Items: s.items})
		}
	}
	return variables
}
