package validation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const generatedSelector = "A Job's selector is generated. Remove it."

func (w workload) job(job *batchv1.Job) {
	if ptr.Deref(job.Spec.ManualSelector, false) {
		w.selects(job.Spec.Selector, job.Spec.Template.Labels)
	} else {
		w.name.rejectIf(len(job.Name) > 63, "A Job's name can have at most 63 characters, since it becomes a label's value.")
		// A Job with a UID comes from a cluster, which has generated its selector.
		selector := job.Spec.Selector
		w.spec.child("selector").rejectIf(job.UID == "" && selector != nil && len(selector.MatchLabels) > 0, generatedSelector)
	}
	if ptr.Deref(job.Spec.CompletionMode, "") == batchv1.IndexedCompletion {
		hostname := fmt.Sprint(job.Name, "-", max(ptr.Deref(job.Spec.Completions, 1)-1, 0))
		w.name.rejectIf(len(dnsLabel.problems(hostname)) > 0, "With its last index this becomes a host name, which can have no dot and at most 63 characters.")
	}
	// A Job, unlike a CronJob's template, is given one completion if it has no parallelism either.
	w.jobSpec(&job.Spec, job.Spec.Completions != nil || job.Spec.Parallelism == nil)
}

func (w workload) cronJob(job *batchv1.CronJob) {
	spec := &job.Spec
	w.name.rejectIf(len(job.Name) > 52, "A CronJob's name can have at most 52 characters.")
	if schedule := w.spec.child("schedule"); strings.Contains(spec.Schedule, "TZ") {
		schedule.rejectIf(true, "The time zone goes in timeZone.")
	} else {
		_, err := cron.ParseStandard(spec.Schedule)
		schedule.rejectIf(err != nil, "This must be a cron schedule of five fields, such as \"30 2 * * *\", or a word such as @daily.")
	}
	if zone := spec.TimeZone; zone != nil {
		_, err := time.LoadLocation(*zone)
		w.spec.child("timeZone").rejectIf(err != nil || *zone == "" || *zone == "Local", "This must name a time zone, such as Europe/Paris.")
	}
	oneOfIfSet(w.spec.child("concurrencyPolicy"), spec.ConcurrencyPolicy, "Allow", "Forbid", "Replace")
	atLeast(w.spec.child("startingDeadlineSeconds"), spec.StartingDeadlineSeconds, 0)
	atLeast(w.spec.child("successfulJobsHistoryLimit"), spec.SuccessfulJobsHistoryLimit, 0)
	atLeast(w.spec.child("failedJobsHistoryLimit"), spec.FailedJobsHistoryLimit, 0)

	template := &spec.JobTemplate.Spec
	w.spec = w.spec.child("jobTemplate.spec")
	w.spec.child("selector").rejectIf(template.Selector != nil || ptr.Deref(template.ManualSelector, false), generatedSelector)
	w.jobSpec(template, template.Completions != nil)
}

func (w workload) jobSpec(spec *batchv1.JobSpec, hasCompletions bool) {
	p := w.spec
	atLeast(p.child("parallelism"), spec.Parallelism, 0)
	atLeast(p.child("completions"), spec.Completions, 0)
	atLeast(p.child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds, 0)
	atLeast(p.child("backoffLimit"), spec.BackoffLimit, 0)
	atLeast(p.child("backoffLimitPerIndex"), spec.BackoffLimitPerIndex, 0)
	atLeast(p.child("ttlSecondsAfterFinished"), spec.TTLSecondsAfterFinished, 0)
	oneOfIfGiven(p.child("completionMode"), spec.CompletionMode, "NonIndexed", "Indexed")
	oneOfIfGiven(p.child("podReplacementPolicy"), spec.PodReplacementPolicy, "TerminatingOrFailed", "Failed")

	const indexedOnly = "This needs the completionMode Indexed."
	indexed := ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion
	p.child("completions").rejectIf(indexed && !hasCompletions, "The completionMode Indexed needs this.")
	p.child("backoffLimitPerIndex").rejectIf(!indexed && spec.BackoffLimitPerIndex != nil, indexedOnly)
	p.child("successPolicy").rejectIf(!indexed && spec.SuccessPolicy != nil, indexedOnly)
	p.child("maxFailedIndexes").rejectIf(spec.MaxFailedIndexes != nil && spec.BackoffLimitPerIndex == nil, "This needs backoffLimitPerIndex.")

	pod, restartPolicy := &spec.Template.Spec, w.pod.child("spec.restartPolicy")
	if spec.PodFailurePolicy == nil {
		restartPolicy.rejectIf(pod.RestartPolicy != v1.RestartPolicyNever && pod.RestartPolicy != v1.RestartPolicyOnFailure,
			"A Job's pod needs the restartPolicy Never or OnFailure.")
	} else {
		restartPolicy.rejectIf(pod.RestartPolicy != v1.RestartPolicyNever, "With a podFailurePolicy, a Job's pod needs the restartPolicy Never.")
		containers := containerNames(pod)
		for i, rule := range spec.PodFailurePolicy.Rules {
			p.child("podFailurePolicy.rules").index(i).failureRule(rule, containers)
		}
	}
	w.pod.pod(&spec.Template.ObjectMeta, pod)
}

func (p place) failureRule(rule batchv1.PodFailurePolicyRule, containers seen) {
	oneOf(p.child("action"), rule.Action, "FailJob", "FailIndex", "Ignore", "Count")
	p.rejectIf(count(rule.OnExitCodes != nil, len(rule.OnPodConditions) > 0) != 1, "This needs either onExitCodes or onPodConditions.")
	codes := rule.OnExitCodes
	if codes == nil {
		return
	}
	p = p.child("onExitCodes")
	oneOf(p.child("operator"), codes.Operator, "In", "NotIn")
	p.child("containerName").rejectIf(codes.ContainerName != nil && !containers[*codes.ContainerName], noSuchContainer)
	p.child("values").rejectIf(len(codes.Values) == 0 || !slices.IsSorted(codes.Values), "This needs exit codes, in rising order.")
	p.child("values").rejectIf(codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn && slices.Contains(codes.Values, 0), "The operator In can't take 0.")
}
