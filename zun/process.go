package zun

import (
	"cmp"
	"unicode/utf8"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// maxStored is the size of the database columns that hold args, env and labels.
const maxStored = 65535

// argv returns the command followed by the args.
func (b *builder) argv(c *plan.Container) []plan.Text {
	var argv []plan.Text
	size := 0
	for _, part := range [...]plan.Part[[]plan.Text]{c.Command, c.Args} {
		for _, arg := range part.Take(b.Tracker) {
			argv = append(argv, b.text(part.Field, arg))
			size += storedSize(arg.Reveal())
		}
	}
	if size > maxStored {
		b.Refuse(cmp.Or(c.Args.Field, c.Command.Field), podbridge.CodeTooLarge, "Command and args take more than the 64 KiB that Zun stores. Put long scripts in the image.")
	}
	return argv
}

func (b *builder) env(c *plan.Container) map[string]plan.Text {
	if len(c.Env) == 0 {
		return nil
	}
	env := make(map[string]plan.Text, len(c.Env))
	size := 0
	for _, v := range c.Env {
		b.Done(v.Field)
		env[v.Name] = b.text(v.Field, v.Value)
		size += storedSize(v.Name) + storedSize(v.Value.Reveal())
	}
	if size > maxStored {
		b.Refuse(c.Field.Child("env"), podbridge.CodeTooLarge,
			"The env takes more than the 64 KiB that Zun stores. Make it smaller; \"enableServiceLinks: false\" may do.")
	}
	return env
}

// text returns a value as it goes on the wire. A gap for the pod's IP is left over, and
// stays empty if its refusal is waived.
func (b *builder) text(f *plan.Field, value plan.Text) plan.Text {
	raw := value.Reveal()
	if !utf8.ValidString(raw) {
		b.Refuse(f, podbridge.CodeAltered, "Zun takes only UTF-8, so other bytes would be replaced. Encode the value, in base64 for one.")
	}
	if !value.Secret() {
		return plan.PlainText(raw)
	}
	b.secrets = true
	b.expose(f, "Zun stores args and env in clear, and shows them to every member of the OpenStack project.")
	if value.Deferred() != nil {
		return plan.SecretText(raw)
	}
	return value
}

// expose refuses a secret that others could read. A waiver sends it, so the field is not marked as lost.
func (b *builder) expose(f *plan.Field, how string) {
	b.Refuse(plan.At(f.String()), podbridge.CodeSecretExposed, how+" If all of them may read the node's Secrets, the operator can allow SecretExposed.")
}

// storedSize returns the bytes that a string takes as an item, key or value in the JSON
// that Python writes, which is all ASCII.
func storedSize(s string) int {
	size := len(`"", `)
	for _, r := range s {
		switch {
		case r == '"', r == '\\', r == '\b', r == '\f', r == '\n', r == '\r', r == '\t':
			size += 2
		case ' ' <= r && r <= '~':
			size++
		case r <= 0xffff:
			size += len(`\u0000`)
		default:
			size += 2 * len(`\u0000`)
		}
	}
	return size
}
