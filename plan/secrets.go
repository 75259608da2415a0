package plan

import "slices"

// Secrets returns the values that [Plan.Scrub] removes, for a host that scrubs a pod's
// messages for longer than it keeps the plan.
func (p *Plan) Secrets() []Text { return slices.Clone(p.secrets) }
