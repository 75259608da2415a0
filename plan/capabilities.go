package plan

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
)

// capabilities plans what a container adds to the default set and drops from it. A kubelet's
// runtime puts "CAP_" before each name, and applies the drops after the additions.
func (b *builder) capabilities(s *Security, f *Field, caps *v1.Capabilities) {
	const addField, dropField = "securityContext.capabilities.add", "securityContext.capabilities.drop"
	var added, dropped []string
	isDropped := map[string]bool{}
	for i, capability := range caps.Drop {
		if name := strings.ToUpper(string(capability)); strings.HasPrefix(name, "CAP_") {
			b.note(f.Child(dropField).Index(i), *leftPrefixedDrop)
		} else {
			isDropped[name] = true
		}
		dropped = append(dropped, string(capability))
	}
	for i, capability := range caps.Add {
		switch name := strings.ToUpper(string(capability)); {
		case strings.HasPrefix(name, "CAP_"):
			b.note(f.Child(addField).Index(i), *leftPrefixedAdd)
		case !isDropped[name]:
			added = append(added, string(capability))
		}
	}
	s.AddCapabilities = partIf(b, len(added) > 0, f, addField, leftAddCapabilities, added)
	s.DropCapabilities = partIf(b, len(dropped) > 0, f, dropField, leftDropCapability, dropped)
}

// restrictedParts returns the fields of a container that hold what the Restricted Pod Security
// Standard asks for. A profile of the node's, or any capability but one, goes beyond that.
func (s *Security) restrictedParts() []*Field {
	fields := []*Field{s.NonRoot.Field, s.NoNewPrivileges.Field, s.DropCapabilities.Field}
	if s.Seccomp.Value.Type == v1.SeccompProfileTypeRuntimeDefault {
		fields = append(fields, s.Seccomp.Field)
	}
	if slices.Equal(s.AddCapabilities.Value, []string{"NET_BIND_SERVICE"}) {
		fields = append(fields, s.AddCapabilities.Field)
	}
	return fields
}

// OwnMachine says that each pod of this back end is a machine of its own, which confines it as
// the Restricted Pod Security Standard's fields are meant to. The operator can then waive
// their refusals all at once, with podbridge.AllowRestricted.
func (t *Tracker) OwnMachine() { t.ownMachine = true }

// nameRestrictedWaiver marks the refusals that podbridge.AllowRestricted waives.
func (t *Tracker) nameRestrictedWaiver(findings []podbridge.Finding) {
	var restricted map[string]bool
	for i, f := range findings {
		if f.Waiver() == "" {
			continue
		}
		if restricted == nil {
			restricted = t.plan.restrictedFields()
		}
		if restricted[f.Field] {
			findings[i].NamedWaiver = podbridge.AllowRestricted
		}
	}
}

func (p *Plan) restrictedFields() map[string]bool {
	paths := map[string]bool{}
	for _, c := range p.AllContainers() {
		for _, f := range c.Security.restrictedParts() {
			paths[f.String()] = true
		}
	}
	return paths
}
