package podspec

import v1 "k8s.io/api/core/v1"

// Terminal reports whether a pod in this phase has finished for good.
func Terminal(phase v1.PodPhase) bool { return phase == v1.PodSucceeded || phase == v1.PodFailed }

// Condition returns the status's own condition of the given type, or nil.
func Condition(st *v1.PodStatus, kind v1.PodConditionType) *v1.PodCondition {
	for i := range st.Conditions {
		if st.Conditions[i].Type == kind {
			return &st.Conditions[i]
		}
	}
	return nil
}
