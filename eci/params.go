package eci

import (
	"encoding/binary"
	"iter"
	"strconv"
	"strings"
)

// A param is one parameter of a request.
type param struct {
	name, value string
	secret      bool
}

// A paramWriter packs parameters into one string. A pod has dozens, with long names that
// differ only at the end, and making a string of each is what translating would spend
// most of its time on. A record is three numbers and two texts:
//
//	how much of the name before is kept, the length of the name's rest,
//	twice the value's length (plus 1 for a secret), the name's rest, the value
type paramWriter struct {
	packed strings.Builder
	// prefix goes before each name, such as "Container.1.". So many bytes of it have
	// stayed since the last record.
	prefix []byte
	kept   int
}

// enter moves below a name, and returns what leave needs to move back.
func (w *paramWriter) enter(name string) int {
	outer := len(w.prefix)
	w.prefix = append(w.prefix, name...)
	return outer
}

// enterItem moves below a list's item, counted from 1.
func (w *paramWriter) enterItem(list string, n int) int {
	outer := w.enter(list)
	w.prefix = append(strconv.AppendInt(append(w.prefix, '.'), int64(n), 10), '.')
	return outer
}

func (w *paramWriter) leave(outer int) { w.prefix, w.kept = w.prefix[:outer], min(w.kept, outer) }

// write adds a parameter, even if its value is empty.
func (w *paramWriter) write(name, value string, secret bool) {
	valueWord := uint64(2 * len(value))
	if secret {
		valueWord++
	}
	head := make([]byte, 0, 96)
	head = binary.AppendUvarint(head, uint64(w.kept))
	head = binary.AppendUvarint(head, uint64(len(w.prefix)-w.kept+len(name)))
	head = binary.AppendUvarint(head, valueWord)
	w.packed.Write(append(append(head, w.prefix[w.kept:]...), name...))
	w.packed.WriteString(value)
	w.kept = len(w.prefix)
}

// writeItem adds the n'th item of a list of strings.
func (w *paramWriter) writeItem(list string, n int, value string, secret bool) {
	outer := w.enter(list)
	w.enter(".")
	w.write(strconv.Itoa(n), value, secret)
	w.leave(outer)
}

// unpack reads what a paramWriter wrote.
func unpack(packed string) iter.Seq[param] {
	return func(yield func(param) bool) {
		rest := packed
		number := func() int {
			n, size := binary.Uvarint([]byte(rest[:min(len(rest), binary.MaxVarintLen64)]))
			rest = rest[size:]
			return int(n)
		}
		for name := ""; rest != ""; {
			kept, nameEnd, valueWord := number(), number(), number()
			valueEnd := nameEnd + valueWord/2
			name = name[:kept] + rest[:nameEnd]
			if !yield(param{name, rest[nameEnd:valueEnd], valueWord%2 == 1}) {
				return
			}
			rest = rest[valueEnd:]
		}
	}
}
