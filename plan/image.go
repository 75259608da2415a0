package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/distribution/reference"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
)

// ImageFacts is what a kubelet's runtime reads from an image.
type ImageFacts struct {
	// Digest names the content that the other facts were read from, as in "sha256:0a1b…".
	Digest string `json:"digest,omitempty"`
	// User is the image's USER: empty, or a name or number, perhaps with a group after a colon.
	User       string   `json:"user,omitempty"`
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	// Assumed is set if the facts are not known, and stand in for the best case: a user
	// that is not root, and no entrypoint. A finding has said so.
	Assumed bool `json:"-"`
}

// UID returns the image's user as a number. It reports false for a name.
func (f *ImageFacts) UID() (int64, bool) {
	user, _, _ := strings.Cut(f.User, ":")
	uid, err := strconv.ParseUint(cmp.Or(user, "0"), 10, 32)
	return int64(uid), err == nil
}

// Pin returns an image's name by the facts' digest, so that what was checked is what runs.
// If f is nil or has no digest, that is the name itself.
func (f *ImageFacts) Pin(image string) string {
	if f == nil || f.Digest == "" {
		return image
	}
	name, _, _ := strings.Cut(image, "@")
	if named, err := reference.Parse(name); err == nil {
		if tagged, ok := named.(reference.Tagged); ok {
			name = strings.TrimSuffix(name, ":"+tagged.Tag())
		}
	}
	return name + "@" + f.Digest
}

// imageFacts plans what is known of a container's image. A registry knows nothing of an
// image that is never pulled.
func (b *builder) imageFacts(c *Container) {
	if facts, ok := b.opts.Sources.Images[c.Image.Value]; ok {
		facts.Entrypoint, facts.Cmd = slices.Clone(facts.Entrypoint), slices.Clone(facts.Cmd)
		c.facts = &facts
	} else if b.opts.LookUpImages && c.PullPolicy.Value != v1.PullNever {
		c.absentFacts = leftImageFactsMissing
		if b.opts.AssumeReferences {
			c.absentFacts = leftImageFactsAssumed
		}
	}
}

// ImageFacts returns the facts about a container's image, or nil if the host can't give them.
// An adapter asks only where it would otherwise refuse or guess, since each look-up calls a
// registry, and then runs the image by [ImageFacts.Pin].
//
// If the host can look the facts up but has not yet, they are a missing reference, and assumed
// ones are returned so that the adapter can go on. See [MissingImages].
func (t *Tracker) ImageFacts(c *Container) *ImageFacts {
	if c.absentFacts == nil {
		return c.facts
	}
	t.report(c.Image.Field, handled, *c.absentFacts)
	return &ImageFacts{User: "65534", Assumed: true}
}

// CheckNonRoot carries out runAsNonRoot as a kubelet does, for a back end that can't check it.
// It returns the facts that it went by, or nil if it needed none or got none. Without facts
// the field is left over.
func (t *Tracker) CheckNonRoot(c *Container) *ImageFacts {
	nonRoot := c.Security.NonRoot
	if !nonRoot.Set() || c.Security.User.Set() {
		return nil
	}
	facts := t.ImageFacts(c)
	if facts == nil {
		return nil
	}
	switch uid, numeric := facts.UID(); {
	case !numeric:
		t.Refuse(nonRoot.Field, podbridge.CodeInvalid, "The user "+quote(facts.User)+" of the image "+quote(c.Image.Value)+
			" is not a number, so it may be root. A kubelet would not start the container either. Set runAsUser.")
	case uid == 0:
		t.Refuse(nonRoot.Field, podbridge.CodeInvalid, "The image "+quote(c.Image.Value)+
			" runs as root. A kubelet would not start the container either. Set runAsUser.")
	default:
		t.Done(nonRoot.Field)
	}
	return facts
}

// MissingImages returns the containers for whose images an adapter asked for facts that were
// not given, going by its findings. The host looks each up with the container's Credentials,
// puts the facts in [Sources.Images], and plans again.
func MissingImages(p *Plan, findings []podbridge.Finding) (missing []*Container) {
	asked := map[string]bool{}
	for _, f := range findings {
		if f.Code == podbridge.CodeMissingReference || f.Code == podbridge.CodeAssumed {
			asked[f.Field] = true
		}
	}
	for _, c := range slices.Concat(p.InitContainers, p.Containers, p.EphemeralContainers) {
		if asked[c.Image.Field.String()] {
			missing = append(missing, c)
		}
	}
	return missing
}
