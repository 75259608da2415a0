package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/podbridge/podbridge/internal/scrub"
)

// Redacted is what is printed in place of a secret value.
const Redacted = scrub.Redacted

// Text is an env value, an argument or a file's bytes. It is secret if any of it came
// from a Secret or a token, directly or through $(VAR). Printed or marshalled, a
// secret shows as [Redacted]. The zero Text is empty.
//
// A Text may have gaps for values that exist only once the pod has a place, such as
// status.podIP. See [Text.Deferred].
type Text struct {
	plain string
	// rare is behind a pointer so that not even reflection by fmt prints a secret.
	rare *rareText
}

type rareText struct {
	value    *string
	secret   bool
	gaps     []gap
	deferred *Field
}

// A gap is the place of a late value in a text.
type gap struct {
	offset    int
	fieldPath string
}

// PlainText returns s as a Text that is not secret.
func PlainText(s string) Text { return Text{plain: s} }

// SecretText returns s as a secret Text.
func SecretText(s string) Text {
	both := &struct {
		rareText
		s string
	}{s: s}
	both.rareText = rareText{value: &both.s, secret: true}
	return Text{rare: &both.rareText}
}

// Reveal returns the text itself, secret or not. Gaps are left empty.
func (t Text) Reveal() string {
	if t.rare != nil {
		return *t.rare.value
	}
	return t.plain
}

// Secret reports whether the text must take the back end's most private channel.
func (t Text) Secret() bool { return t.rare != nil && t.rare.secret }

// Deferred returns nil unless the text has gaps. An adapter that has its back end
// fill them in (see [Text.Pieces]) marks the field; else the pod is refused.
func (t Text) Deferred() *Field {
	if t.rare == nil {
		return nil
	}
	return t.rare.deferred
}

func (t Text) gaps() []gap {
	if t.rare == nil {
		return nil
	}
	return t.rare.gaps
}

// A Piece is a run of literal text or a gap. Exactly one of its fields is set.
type Piece struct {
	Literal Text
	// FieldPath is "status.podIP", "status.podIPs", "status.hostIP" or "status.hostIPs".
	FieldPath string
}

// Pieces returns the text cut at its gaps. An empty text has no pieces.
func (t Text) Pieces() []Piece {
	var pieces []Piece
	value, from := t.Reveal(), 0
	literal := func(to int) {
		if to == from {
			return
		}
		text := PlainText(value[from:to])
		if t.Secret() {
			text = SecretText(value[from:to])
		}
		pieces, from = append(pieces, Piece{Literal: text}), to
	}
	for _, g := range t.gaps() {
		literal(g.offset)
		pieces = append(pieces, Piece{FieldPath: g.fieldPath})
	}
	literal(len(value))
	return pieces
}

// Equal reports whether two texts have the same bytes, secrecy and gaps.
func (t Text) Equal(other Text) bool {
	return t.Reveal() == other.Reveal() && t.Secret() == other.Secret() && slices.Equal(t.gaps(), other.gaps())
}

// String returns the text with each gap written as $(status.podIP), or [Redacted] for
// a secret.
func (t Text) String() string {
	switch {
	case t.Secret():
		return Redacted
	case len(t.gaps()) == 0:
		return t.Reveal()
	}
	var b strings.Builder
	for _, piece := range t.Pieces() {
		if piece.FieldPath != "" {
			b.WriteString("$(" + piece.FieldPath + ")")
		}
		b.WriteString(piece.Literal.Reveal())
	}
	return b.String()
}

// Format prints what [Text.String] returns, whatever the verb.
func (t Text) Format(f fmt.State, verb rune) { fmt.Fprintf(f, fmt.FormatString(f, verb), t.String()) }

// MarshalJSON encodes what [Text.String] returns.
func (t Text) MarshalJSON() ([]byte, error) { return json.Marshal(t.String()) }
