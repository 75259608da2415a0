package manifest

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/yamlnode"
)

// workload is a pod as read, before its references are looked up.
type workload struct {
	origin
	kind     string
	lines    lines
	pod      *v1.Pod
	claims   []*v1.PersistentVolumeClaim // What its controller would create, unless it exists.
	findings []podbridge.Finding
}

// lines says where a pod's fields are written.
type lines struct {
	object   *yaml.Node     // The whole workload.
	template *yaml.Node     // What holds the pod's metadata and spec.
	added    map[string]int // The fields that the controller makes from others, by path.
}

func (l lines) of(kind, field string) int {
	if own, ok := strings.CutPrefix(field, kind+"."); ok && l.object != nil {
		return yamlnode.Line(l.object, own)
	}
	top := field
	if end := strings.IndexByte(field, ']'); end >= 0 {
		top = field[:end+1]
	}
	if line, ok := l.added[top]; ok {
		return line
	}
	return yamlnode.Line(l.template, field)
}

var podType = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}

// templatePath is what precedes the paths of a pod's fields in an object of the given kind.
func templatePath(kind string) string {
	switch kind {
	case podType.Kind:
		return ""
	case "CronJob":
		return "spec.jobTemplate.spec.template."
	}
	return "spec.template."
}

// firstPod returns the first pod that the object's controller would make. What
// the controller draws at random or hashes is left out, so that the same file
// always gives the same pod: a Deployment's pod has the Deployment's name.
func firstPod(object metav1.Object) (*v1.Pod, []*v1.PersistentVolumeClaim) {
	var template v1.PodTemplateSpec
	switch o := object.(type) {
	case *v1.Pod:
		o.TypeMeta = podType
		return o, nil
	case *appsv1.StatefulSet:
		return statefulPod(o)
	case *batchv1.Job:
		return jobPod(o, o.Spec), nil
	case *batchv1.CronJob:
		return jobPod(o, o.Spec.JobTemplate.Spec), nil
	case *v1.ReplicationController:
		template = ptr.Deref(o.Spec.Template, template)
	case *appsv1.Deployment:
		template = o.Spec.Template
	case *appsv1.ReplicaSet:
		template = o.Spec.Template
	case *appsv1.DaemonSet:
		template = o.Spec.Template
	}
	return fromTemplate(object, template), nil
}

// fromTemplate keeps what controllers keep of a template's metadata: never its
// name or namespace.
func fromTemplate(owner metav1.Object, template v1.PodTemplateSpec) *v1.Pod {
	return &v1.Pod{
		TypeMeta: podType,
		ObjectMeta: metav1.ObjectMeta{
			Name:        owner.GetName(),
			Namespace:   owner.GetNamespace(),
			Labels:      template.Labels,
			Annotations: template.Annotations,
			Finalizers:  template.Finalizers,
		},
		Spec: template.Spec,
	}
}

func statefulPod(set *appsv1.StatefulSet) (*v1.Pod, []*v1.PersistentVolumeClaim) {
	ordinal := strconv.Itoa(int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start))
	pod := fromTemplate(set, set.Spec.Template)
	pod.Name += "-" + ordinal
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, set.Spec.ServiceName
	metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.StatefulSetPodNameLabel, pod.Name)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.PodIndexLabel, ordinal)

	// Volumes keep their places, so that a finding's index is the template's.
	places := make(map[string]int, len(pod.Spec.Volumes))
	for i, volume := range pod.Spec.Volumes {
		places[volume.Name] = i
	}
	var claims []*v1.PersistentVolumeClaim
	for _, template := range set.Spec.VolumeClaimTemplates {
		claim := statefulClaim(set, template, pod.Name)
		claims = append(claims, claim)
		volume := v1.Volume{Name: template.Name}
		volume.PersistentVolumeClaim = &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}
		if i, ok := places[volume.Name]; ok {
			pod.Spec.Volumes[i] = volume
		} else {
			pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
		}
	}
	return pod, claims
}

// statefulLines returns where the fields come from that statefulPod adds.
func statefulLines(n *yaml.Node, set *appsv1.StatefulSet, pod *v1.Pod) map[string]int {
	added := map[string]int{"spec.hostname": yamlnode.Line(n, "metadata.name"), "spec.subdomain": yamlnode.Line(n, "spec.serviceName")}
	templates := map[string]int{}
	for i, template := range set.Spec.VolumeClaimTemplates {
		templates[template.Name] = i
	}
	for i, volume := range pod.Spec.Volumes {
		if j, ok := templates[volume.Name]; ok {
			added["spec.volumes["+strconv.Itoa(i)+"]"] = yamlnode.Line(n, "spec.volumeClaimTemplates["+strconv.Itoa(j)+"]")
		}
	}
	return added
}

func statefulClaim(set *appsv1.StatefulSet, claim v1.PersistentVolumeClaim, podName string) *v1.PersistentVolumeClaim {
	claim.Name, claim.Namespace = claim.Name+"-"+podName, set.Namespace
	if selector := set.Spec.Selector; selector != nil {
		if claim.Labels == nil {
			claim.Labels = map[string]string{}
		}
		maps.Copy(claim.Labels, selector.MatchLabels)
	}
	return &claim
}

func jobPod(owner metav1.Object, job batchv1.JobSpec) *v1.Pod {
	pod := fromTemplate(owner, job.Template)
	if !ptr.Deref(job.ManualSelector, false) {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, batchv1.JobNameLabel, pod.Name)
		metav1.SetMetaDataLabel(&pod.ObjectMeta, "job-name", pod.Name)
	}
	if ptr.Deref(job.CompletionMode, "") != batchv1.IndexedCompletion {
		return pod
	}
	pod.Name += "-0"
	pod.Spec.Hostname = pod.Name
	metav1.SetMetaDataLabel(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, "0")
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, "0")
	if job.BackoffLimitPerIndex != nil {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobIndexFailureCountAnnotation, "0")
	}
	addCompletionIndex(pod.Spec.InitContainers)
	addCompletionIndex(pod.Spec.Containers)
	return pod
}

func addCompletionIndex(containers []v1.Container) {
	const name = "JOB_COMPLETION_INDEX"
	for i := range containers {
		c := &containers[i]
		if slices.ContainsFunc(c.Env, func(e v1.EnvVar) bool { return e.Name == name }) {
			continue
		}
		field := &v1.ObjectFieldSelector{FieldPath: "metadata.labels['" + batchv1.JobCompletionIndexAnnotation + "']"}
		c.Env = append(c.Env, v1.EnvVar{Name: name, ValueFrom: &v1.EnvVarSource{FieldRef: field}})
	}
}
