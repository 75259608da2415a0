package translate

import "github.com/podbridge/podbridge/plan"

// Options holds the objects that a pod refers to, the operator's policy and the node's
// facts. The zero value works.
type Options = plan.Options
