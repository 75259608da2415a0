// Package plan works out what a kubelet would run for a pod. It is pure.
//
// [New] applies the API server's defaults and a kubelet's rules: env in its
// precedence, $(VAR), files, pull secrets, resolver settings. The result is a [Plan],
// which knows no back end. [Needs] says which objects to fetch first.
//
// # Writing an adapter
//
// Each part of a plan has the [Field] that it came from. An adapter marks the parts
// that it carries out with a [Tracker]:
//
//	t := p.Track()
//	for _, c := range p.Containers {
//		t.Done(c.Field)
//		run(c.Image.Take(t), c.WorkingDir.Take(t))
//	}
//	findings, err := t.Finish()
//
// Whatever is left over becomes a finding, so an adapter can't drop a field by
// forgetting it. Marking a part does not mark the parts inside it: a mount's SubPath
// is left over unless it is taken too. What asks for nothing, such as
// "privileged: false", is not in the plan.
//
// What a back end can't do while a pod runs, such as probes and hooks, the host may do in its
// place: see [Plan.Delegate].
package plan
