package validation

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	kvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
)

// Object returns the mistakes in a pod or one of Kubernetes' own workloads. The path of a
// pod's field is the pod's. That of a workload's own field starts with the kind, as in
// "Deployment.spec.selector".
func Object(kind string, object metav1.Object) (findings []podbridge.Finding) {
	if pod, ok := object.(*v1.Pod); ok {
		return Pod(&pod.ObjectMeta, &pod.Spec)
	}
	w := workload{
		name: place{kind + ".metadata.name", &findings},
		spec: place{kind + ".spec", &findings},
		pod:  place{"", &findings},
	}
	place{kind + ".metadata", &findings}.metadata(object)
	switch o := object.(type) {
	case *v1.ReplicationController:
		w.replicationController(&o.Spec)
	case *appsv1.ReplicaSet:
		w.replicas(o.Spec.Replicas, o.Spec.MinReadySeconds)
		w.longRunning(o.Spec.Selector, &o.Spec.Template)
	case *appsv1.Deployment:
		w.deployment(&o.Spec)
	case *appsv1.DaemonSet:
		w.daemonSet(&o.Spec)
	case *appsv1.StatefulSet:
		w.statefulSet(o)
	case *batchv1.Job:
		w.job(o)
	case *batchv1.CronJob:
		w.cronJob(o)
	}
	return findings
}

// workload holds the places of a workload's parts.
type workload struct{ name, spec, pod place }

func (w workload) replicas(replicas *int32, minReadySeconds int32) {
	atLeast(w.spec.child("replicas"), replicas, 0)
	atLeast(w.spec.child("minReadySeconds"), &minReadySeconds, 0)
}

// longRunning checks the selector and template of a workload whose pods never finish.
func (w workload) longRunning(selector *metav1.LabelSelector, template *v1.PodTemplateSpec) {
	w.selects(selector, template.Labels)
	policy := template.Spec.RestartPolicy
	w.pod.child("spec.restartPolicy").rejectIf(policy != "" && policy != v1.RestartPolicyAlways, "This must be Always, except in a Pod, Job or CronJob.")
	w.pod.child("spec.activeDeadlineSeconds").rejectIf(template.Spec.ActiveDeadlineSeconds != nil, "Only a Pod, Job or CronJob can have this.")
	w.pod.pod(&template.ObjectMeta, &template.Spec)
}

func (w workload) selects(selector *metav1.LabelSelector, podLabels map[string]string) {
	at := w.spec.child("selector")
	if selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		at.rejectIf(true, "This is required, and must match the labels of the pod template.")
		return
	}
	at.selector(selector)
	if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil {
		at.rejectIf(!parsed.Matches(labels.Set(podLabels)), "This does not match the labels of the pod template.")
	}
}

func (w workload) replicationController(spec *v1.ReplicationControllerSpec) {
	template := ptr.Deref(spec.Template, v1.PodTemplateSpec{})
	selector := &metav1.LabelSelector{MatchLabels: spec.Selector}
	if len(spec.Selector) == 0 {
		selector.MatchLabels = template.Labels
	}
	w.replicas(spec.Replicas, spec.MinReadySeconds)
	w.longRunning(selector, &template)
}

func (w workload) deployment(spec *appsv1.DeploymentSpec) {
	w.replicas(spec.Replicas, spec.MinReadySeconds)
	atLeast(w.spec.child("revisionHistoryLimit"), spec.RevisionHistoryLimit, 0)
	w.spec.child("progressDeadlineSeconds").rejectIf(ptr.Deref(spec.ProgressDeadlineSeconds, 600) <= spec.MinReadySeconds,
		"This must be more than minReadySeconds. Its default is 600.")
	oneOfIfSet(w.spec.child("strategy.type"), spec.Strategy.Type, "RollingUpdate", "Recreate")
	if update := spec.Strategy.RollingUpdate; update != nil {
		at, quarter := w.spec.child("strategy.rollingUpdate"), intstr.FromString("25%")
		at.rejectIf(spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType, rollingOnly)
		unavailable := at.child("maxUnavailable").podCount(ptr.Deref(update.MaxUnavailable, quarter), true)
		surge := at.child("maxSurge").podCount(ptr.Deref(update.MaxSurge, quarter), false)
		at.rejectIf(!unavailable && !surge, "maxUnavailable and maxSurge can't both be 0.")
	}
	w.longRunning(spec.Selector, &spec.Template)
}

const rollingOnly = "This goes only with the type RollingUpdate."

// podCount checks a number or percentage of pods, and reports whether it is other than 0.
func (p place) podCount(count intstr.IntOrString, atMostAll bool) bool {
	if count.Type == intstr.Int {
		atLeast(p, &count.IntVal, 0)
		return count.IntVal != 0
	}
	if len(kvalidation.IsValidPercent(count.StrVal)) > 0 {
		p.rejectIf(true, "This must be a number without quotes, or a percentage such as 25%.")
		return true
	}
	percent, _ := strconv.Atoi(strings.TrimSuffix(count.StrVal, "%")) // Too many digits give the largest number.
	p.rejectIf(atMostAll && percent > 100, "This must be at most 100%.")
	return percent != 0
}

func (w workload) daemonSet(spec *appsv1.DaemonSetSpec) {
	w.replicas(nil, spec.MinReadySeconds)
	atLeast(w.spec.child("revisionHistoryLimit"), spec.RevisionHistoryLimit, 0)
	strategy := spec.UpdateStrategy
	oneOfIfSet(w.spec.child("updateStrategy.type"), strategy.Type, "RollingUpdate", "OnDelete")
	if update := strategy.RollingUpdate; update != nil && strategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
		at := w.spec.child("updateStrategy.rollingUpdate")
		unavailable := at.child("maxUnavailable").podCount(ptr.Deref(update.MaxUnavailable, intstr.FromInt32(1)), true)
		surge := at.child("maxSurge").podCount(ptr.Deref(update.MaxSurge, intstr.FromInt32(0)), true)
		at.rejectIf(unavailable == surge, "Exactly one of maxUnavailable and maxSurge must be 0. Their defaults are 1 and 0.")
	}
	w.longRunning(spec.Selector, &spec.Template)
}

func (w workload) statefulSet(set *appsv1.StatefulSet) {
	spec := &set.Spec
	w.name.is(dnsLabel, set.Name)
	w.replicas(spec.Replicas, spec.MinReadySeconds)
	w.spec.child("serviceName").isIfSet(dnsLabel, spec.ServiceName)
	oneOfIfSet(w.spec.child("podManagementPolicy"), spec.PodManagementPolicy, "OrderedReady", "Parallel")
	strategy := spec.UpdateStrategy
	oneOfIfSet(w.spec.child("updateStrategy.type"), strategy.Type, "RollingUpdate", "OnDelete", "Recreate")
	if update := strategy.RollingUpdate; update != nil {
		at := w.spec.child("updateStrategy.rollingUpdate")
		at.rejectIf(strategy.Type == appsv1.OnDeleteStatefulSetStrategyType, rollingOnly)
		atLeast(at.child("partition"), update.Partition, 0)
	}
	if spec.Ordinals != nil {
		atLeast(w.spec.child("ordinals.start"), &spec.Ordinals.Start, 0)
	}
	if policy := spec.PersistentVolumeClaimRetentionPolicy; policy != nil {
		at := w.spec.child("persistentVolumeClaimRetentionPolicy")
		oneOfIfSet(at.child("whenDeleted"), policy.WhenDeleted, "Retain", "Delete")
		oneOfIfSet(at.child("whenScaled"), policy.WhenScaled, "Retain", "Delete")
	}
	claims := seen{}
	for i := range spec.VolumeClaimTemplates {
		claim := &spec.VolumeClaimTemplates[i]
		w.spec.child("volumeClaimTemplates").index(i).child("spec").claim(&claim.Spec)
		claims[claim.Name] = true
	}
	// What the controller replaces in the template can't be wrong.
	template := spec.Template.DeepCopy()
	template.Spec.Hostname, template.Spec.Subdomain = "", ""
	for i, volume := range template.Spec.Volumes {
		if claims[volume.Name] {
			template.Spec.Volumes[i].VolumeSource = v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: volume.Name}}
		}
	}
	w.longRunning(spec.Selector, template)
}
