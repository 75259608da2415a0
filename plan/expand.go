package plan

import (
	"strings"

	"k8s.io/utils/ptr"
)

// A scope finds the value of a variable that a field names. A nil scope stands for no
// expansion at all.
type scope func(f *Field, name string) (Text, bool)

// expand replaces each $(NAME) that the scope knows, and each $$ by $, in one pass.
// All else stays as it is written. The field is for findings.
func (b *builder) expand(f *Field, input string, lookup scope) Text {
	if !b.spend(&b.text, f, len(input)+entryBytes) {
		return Text{}
	}
	if lookup == nil || strings.IndexByte(input, '$') < 0 {
		return PlainText(input)
	}
	var out textBuilder
	// Once no ")" is left, none is looked for again, which keeps the pass linear.
	closable := true
	for {
		before, rest, found := strings.Cut(input, "$")
		out.WriteString(before)
		if !found {
			return b.finish(f, &out)
		}
		end := -1
		if closable && strings.HasPrefix(rest, "(") {
			end = strings.IndexByte(rest, ')')
			closable = end >= 0
		}
		if end < 0 {
			out.WriteByte('$')
			input = strings.TrimPrefix(rest, "$")
			continue
		}
		input = rest[end+1:]
		switch value, known := lookup(f, rest[1:end]); {
		case !known:
			out.WriteByte('$')
			out.WriteString(rest[:end+1])
		case b.spend(&b.text, f, len(value.Reveal())+entryBytes*len(value.gaps())):
			out.add(value)
		default:
			return Text{}
		}
	}
}

// A textBuilder joins texts, and keeps their secrecy and gaps.
type textBuilder struct {
	strings.Builder
	secret bool
	gaps   []gap
}

func (t *textBuilder) add(text Text) {
	for _, g := range text.gaps() {
		t.gaps = append(t.gaps, gap{t.Len() + g.offset, g.fieldPath})
	}
	t.secret = t.secret || text.Secret()
	t.WriteString(text.Reveal())
}

// finish returns the joined text. If it has gaps, adapters must account for them.
func (b *builder) finish(f *Field, t *textBuilder) Text {
	switch {
	case len(t.gaps) > 0:
		left := leftPodIP
		if strings.HasPrefix(t.gaps[0].fieldPath, "status.hostIP") {
			left = leftNodeIP
		}
		return Text{rare: &rareText{value: ptr.To(t.String()), secret: t.secret, gaps: t.gaps, deferred: b.field(f, "", left)}}
	case t.secret:
		return b.secret(t.String())
	}
	return PlainText(t.String())
}

// argv expands a command or its arguments.
func (b *builder) argv(owner *Field, name string, left *leftover, words []string, lookup scope) Part[[]Text] {
	if len(words) == 0 {
		return Part[[]Text]{}
	}
	list := Part[[]Text]{b.field(owner, name, left), make([]Text, len(words))}
	for i, word := range words {
		f := list.Field
		if strings.ContainsAny(word, "$\x00") {
			f = b.item(f, "", i, nil)
			b.checkNoNUL(f, word)
		}
		list.Value[i] = b.expand(f, word, lookup)
	}
	return list
}
