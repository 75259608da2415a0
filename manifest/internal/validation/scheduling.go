package validation

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	required  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferred = "preferredDuringSchedulingIgnoredDuringExecution"
)

func (p place) scheduling(spec *v1.PodSpec) {
	p.child("nodeName").isIfSet(dnsSubdomain, spec.NodeName)
	p.child("nodeName").rejectIf(spec.NodeName != "" && len(spec.SchedulingGates) > 0, "A pod with schedulingGates can't have a node yet.")
	p.child("nodeSelector").labels(spec.NodeSelector)
	p.child("priorityClassName").isIfSet(dnsSubdomain, spec.PriorityClassName)
	oneOfIfGiven(p.child("preemptionPolicy"), spec.PreemptionPolicy, "PreemptLowerPriority", "Never")
	gates := seen{}
	for i, gate := range spec.SchedulingGates {
		name := p.child("schedulingGates").index(i).child("name")
		name.is(labelKey, gate.Name)
		gates.once(name, gate.Name)
	}
	for i, toleration := range spec.Tolerations {
		p.child("tolerations").index(i).toleration(toleration)
	}
	spreads := seen{}
	for i, constraint := range spec.TopologySpreadConstraints {
		at := p.child("topologySpreadConstraints").index(i)
		at.spread(constraint)
		spreads.once(at.child("topologyKey"), constraint.TopologyKey+" "+string(constraint.WhenUnsatisfiable))
	}
	if spec.Affinity == nil {
		return
	}
	if a := spec.Affinity.NodeAffinity; a != nil {
		p.child("affinity.nodeAffinity").nodeAffinity(a)
	}
	if a := spec.Affinity.PodAffinity; a != nil {
		p.child("affinity.podAffinity").podAffinity(a)
	}
	if a := spec.Affinity.PodAntiAffinity; a != nil {
		p.child("affinity.podAntiAffinity").podAffinity((*v1.PodAffinity)(a))
	}
}

func (p place) toleration(t v1.Toleration) {
	exists := t.Operator == v1.TolerationOpExists
	p.child("key").isIfSet(labelKey, t.Key)
	oneOfIfSet(p.child("operator"), t.Operator, "Equal", "Exists", "Lt", "Gt")
	p.child("operator").rejectIf(t.Key == "" && !exists, "Without a key, the operator must be Exists.")
	p.child("value").rejectIf(exists && t.Value != "", "The operator Exists takes no value.")
	p.child("value").is(labelValue, t.Value)
	oneOfIfSet(p.child("effect"), t.Effect, "NoSchedule", "PreferNoSchedule", "NoExecute")
	p.child("tolerationSeconds").rejectIf(t.TolerationSeconds != nil && t.Effect != v1.TaintEffectNoExecute, "This needs the effect NoExecute.")
}

func (p place) spread(c v1.TopologySpreadConstraint) {
	atLeast(p.child("maxSkew"), &c.MaxSkew, 1)
	p.child("topologyKey").require(c.TopologyKey != "")
	oneOf(p.child("whenUnsatisfiable"), c.WhenUnsatisfiable, "DoNotSchedule", "ScheduleAnyway")
	atLeast(p.child("minDomains"), c.MinDomains, 1)
	p.child("minDomains").rejectIf(c.MinDomains != nil && c.WhenUnsatisfiable != v1.DoNotSchedule, "This needs whenUnsatisfiable to be DoNotSchedule.")
	oneOfIfGiven(p.child("nodeAffinityPolicy"), c.NodeAffinityPolicy, "Honor", "Ignore")
	oneOfIfGiven(p.child("nodeTaintsPolicy"), c.NodeTaintsPolicy, "Honor", "Ignore")
	p.child("labelSelector").selector(c.LabelSelector)
	p.child("matchLabelKeys").rejectIf(len(c.MatchLabelKeys) > 0 && c.LabelSelector == nil, needsSelector)
}

const needsSelector = "This needs a labelSelector."

func (p place) weight(weight int32) {
	p.child("weight").rejectIf(weight < 1 || weight > 100, "A weight must be between 1 and 100.")
}

func (p place) nodeAffinity(a *v1.NodeAffinity) {
	if selector := a.RequiredDuringSchedulingIgnoredDuringExecution; selector != nil {
		terms := p.child(required).child("nodeSelectorTerms")
		terms.require(len(selector.NodeSelectorTerms) > 0)
		for i, term := range selector.NodeSelectorTerms {
			terms.index(i).nodeTerm(term, true)
		}
	}
	for i, term := range a.PreferredDuringSchedulingIgnoredDuringExecution {
		at := p.child(preferred).index(i)
		at.weight(term.Weight)
		at.child("preference").nodeTerm(term.Preference, false)
	}
}

// nodeTerm checks the values' format only in a required term, as an API server does.
func (p place) nodeTerm(term v1.NodeSelectorTerm, isRequired bool) {
	for i, e := range term.MatchExpressions {
		at := p.child("matchExpressions").index(i)
		at.child("key").is(labelKey, e.Key)
		oneOf(at.child("operator"), e.Operator, "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
		switch values := at.child("values"); e.Operator {
		case v1.NodeSelectorOpIn, v1.NodeSelectorOpNotIn:
			values.require(len(e.Values) > 0)
		case v1.NodeSelectorOpExists, v1.NodeSelectorOpDoesNotExist:
			values.rejectIf(len(e.Values) > 0, "This operator takes no values.")
		case v1.NodeSelectorOpGt, v1.NodeSelectorOpLt:
			values.rejectIf(len(e.Values) != 1, "This operator takes one value.")
		}
		for j := 0; isRequired && j < len(e.Values); j++ {
			at.child("values").index(j).is(labelValue, e.Values[j])
		}
	}
	for i, e := range term.MatchFields {
		inOrNotIn := e.Operator == v1.NodeSelectorOpIn || e.Operator == v1.NodeSelectorOpNotIn
		p.child("matchFields").index(i).rejectIf(e.Key != metav1.ObjectNameField || !inOrNotIn || len(e.Values) != 1,
			"This needs the key metadata.name, In or NotIn, and one value.")
	}
}

func (p place) podAffinity(a *v1.PodAffinity) {
	for i, term := range a.RequiredDuringSchedulingIgnoredDuringExecution {
		p.child(required).index(i).podTerm(term)
	}
	for i, term := range a.PreferredDuringSchedulingIgnoredDuringExecution {
		at := p.child(preferred).index(i)
		at.weight(term.Weight)
		at.child("podAffinityTerm").podTerm(term.PodAffinityTerm)
	}
}

func (p place) podTerm(term v1.PodAffinityTerm) {
	p.child("topologyKey").is(labelKey, term.TopologyKey)
	p.child("labelSelector").selector(term.LabelSelector)
	p.child("namespaceSelector").selector(term.NamespaceSelector)
	p.child("matchLabelKeys").rejectIf(len(term.MatchLabelKeys) > 0 && term.LabelSelector == nil, needsSelector)
	for i, namespace := range term.Namespaces {
		p.child("namespaces").index(i).is(dnsLabel, namespace)
	}
}
