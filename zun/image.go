package zun

import (
	"cmp"
	"slices"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// image returns the name to run, and carries out runAsNonRoot. If the request relies on
// facts about the image, the name has their digest where Zun honours one.
func (b *builder) image(c *plan.Container, forCommand *plan.ImageFacts) string {
	image := c.Image.Take(b.Tracker)
	checked := b.CheckNonRoot(c)
	switch {
	case b.cfg.Driver == CRI:
		image = cmp.Or(checked, forCommand).Pin(image)
	case strings.Contains(image, "@"):
		b.Refuse(c.Image.Field, podbridge.CodeIgnored,
			"Zun's Docker driver ignores the digest and would run the image's tag, or \"latest\". Name the image by a tag that does not move.")
	default:
		b.noteUnpinned(c.Security.NonRoot.Field, checked)
		b.noteUnpinned(c.Command.Field, forCommand)
	}
	if len(image) > maxName {
		b.Refuse(c.Image.Field, podbridge.CodeTooLarge, "Zun takes an image name of 255 characters at most. Use a shorter one.")
	}
	if len(image) < minName {
		return image + ":latest"
	}
	return image
}

// noteUnpinned is for a field that went by facts about an image which then runs by its tag.
func (b *builder) noteUnpinned(f *plan.Field, facts *plan.ImageFacts) {
	if facts != nil {
		b.Approximate(f, podbridge.CodeUnconfirmed,
			"This goes by the image that the tag names now. Zun's Docker driver can't run an image by its digest, so use a tag that does not move.")
	}
}

// args returns what is to follow the image's ENTRYPOINT in a capsule, and the facts that it
// went by. If the command line does not begin with the ENTRYPOINT, a waiver gets all of
// it, which is right for an image that has none.
func (b *builder) args(c *plan.Container) (args []plan.Text, facts *plan.ImageFacts) {
	argv := b.argv(c)
	if !c.Command.Set() {
		return argv, nil
	}
	entrypoint, listed := b.cfg.entrypoint(c.Image.Value)
	if !listed {
		facts = b.ImageFacts(c)
	}
	if facts != nil {
		entrypoint = facts.Entrypoint
	}
	n := len(entrypoint)
	switch {
	case !listed && facts == nil:
		b.Refuse(c.Command.Field, podbridge.CodeNotConfigured,
			"Zun can't replace an image's ENTRYPOINT: if the image has one, it would run with this command as its arguments. Use args alone, or have the operator list the image in the setting entrypoints.")
		return argv, nil
	case n > len(argv) || !slices.EqualFunc(argv[:n], entrypoint, func(arg plan.Text, word string) bool { return arg.Reveal() == word }):
		b.Refuse(c.Command.Field, podbridge.CodeUnsupported,
			"Zun can't replace an image's ENTRYPOINT, and this image's would run with the command as its arguments. Use an image without one.")
		return argv, nil
	case n == len(argv) && (listed || len(facts.Cmd) > 0):
		b.Refuse(c.Command.Field, podbridge.CodeUnsupported,
			"The command is just the image's ENTRYPOINT, and Zun would add the image's CMD to it. Give args, or remove the command if the image has no CMD.")
		return nil, nil
	}
	return argv[n:], facts
}
