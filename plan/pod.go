package plan

import (
	"math"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// lifetime plans how the pod runs and ends.
func (b *builder) lifetime() {
	p, spec := b.plan, &b.spec
	p.RestartPolicy = part(b, b.root, "restartPolicy", leftRestartPolicy, spec.RestartPolicy)
	p.RestartPolicy.Field.defaultIf(spec.RestartPolicy == v1.RestartPolicyAlways)
	b.checkRestartPolicy(p.RestartPolicy)

	grace := *spec.TerminationGracePeriodSeconds
	p.GracePeriod = partIf(b, true, b.root, "terminationGracePeriodSeconds", leftGracePeriod, seconds(grace))
	p.GracePeriod.Field.defaultIf(grace == v1.DefaultTerminationGracePeriodSeconds)
	if deadline := spec.ActiveDeadlineSeconds; deadline != nil {
		p.ActiveDeadline = partIf(b, true, b.root, "activeDeadlineSeconds", leftActiveDeadline, seconds(*deadline))
		if *deadline <= 0 {
			b.invalid(p.ActiveDeadline.Field, "The deadline must be at least 1 second.")
		}
	}
	p.UnreachableToleration = unreachableToleration(spec.Tolerations)
	if spec.RuntimeClassName != nil {
		p.RuntimeClass = part(b, b.root, "runtimeClassName", leftRuntimeClass, *spec.RuntimeClassName)
	}
	if spec.OS != nil && spec.OS.Name != v1.Linux {
		p.OS = part(b, b.root, "os.name", leftOS, spec.OS.Name)
	}
}

// defaultToleration is what an API server gives a pod that has no toleration of its own.
const defaultToleration = 300 * time.Second

// unreachableToleration goes by the first toleration that matches the taint of an unreachable
// node, as the controller that evicts pods does.
func unreachableToleration(tolerations []v1.Toleration) *time.Duration {
	for _, t := range tolerations {
		matches := (t.Key == "" || t.Key == v1.TaintNodeUnreachable) && (t.Effect == "" || t.Effect == v1.TaintEffectNoExecute) &&
			(t.Operator == v1.TolerationOpExists || t.Value == "")
		switch {
		case !matches:
		case t.TolerationSeconds == nil:
			return nil
		default:
			return ptr.To(seconds(max(0, *t.TolerationSeconds)))
		}
	}
	return ptr.To(defaultToleration)
}

// seconds returns n seconds, or as near as a Duration comes.
func seconds[T int32 | int64](n T) time.Duration {
	const most = math.MaxInt64 / int64(time.Second)
	return time.Duration(max(-most, min(int64(n), most))) * time.Second
}
