package manifest

import (
	"fmt"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/yamlnode"
)

// laterFields are the fields that Kubernetes 1.34 to 1.38 have added to the kinds that are
// read, by Go type and JSON name. A program that links an older k8s.io/api has no room for
// some of them, and they are no typos.
var laterFields = map[string]bool{
	"ClusterTrustBundleProjection.user":        true,
	"ConfigMapVolumeSource.defaultUser":        true,
	"Container.hostCgroupNamespace":            true,
	"Container.restartPolicyRules":             true,
	"DeploymentSpec.scheduling":                true,
	"DownwardAPIVolumeFile.user":               true,
	"DownwardAPIVolumeSource.defaultUser":      true,
	"EmptyDirVolumeSource.mode":                true,
	"EnvVarSource.fileKeyRef":                  true,
	"EphemeralContainer.hostCgroupNamespace":   true,
	"EphemeralContainer.restartPolicyRules":    true,
	"GRPCAction.mode":                          true,
	"HTTPGetAction.protocol":                   true,
	"JobSpec.scheduling":                       true,
	"KeyToPath.user":                           true,
	"PodCertificateProjection.user":            true,
	"PodCertificateProjection.userAnnotations": true,
	"PodFailurePolicyRule.name":                true,
	"PodSpec.evictionResponders":               true,
	"PodSpec.hostnameOverride":                 true,
	"PodSpec.podNetwork":                       true,
	"PodSpec.schedulingGroup":                  true,
	"PodSpec.workloadRef":                      true,
	"ProjectedVolumeSource.defaultUser":        true,
	"SeccompProfile.oci":                       true,
	"SecretVolumeSource.defaultUser":           true,
	"SecurityContext.cgroupOptions":            true,
	"ServiceAccountTokenProjection.user":       true,
	"VolumeMount.bindMountOptions":             true,
	"VolumeProjection.podCertificate":          true,
}

func isLater(f yamlnode.UnknownField) bool { return laterFields[f.Type+"."+f.Key.Value] }

// laterFindings tells of the fields of an object that the linked k8s.io/api lacks. The
// paths of its pod's fields start with podPath.
func (r *objectReader) laterFindings(fields []yamlnode.UnknownField, podPath string) (findings []podbridge.Finding) {
	const newer = "is from a later Kubernetes than the k8s.io/api that this program was built with"
	for _, f := range fields {
		field, inPod := strings.CutPrefix(f.Path, podPath)
		switch {
		case f.Value.Tag == yamlnode.Null:
		case !inPod:
			r.warn(f.Key.Line, "%s: not checked: the field %s", f.Path, newer)
		case r.set.KeepNewerPods:
			findings = append(findings, podbridge.Finding{
				Field: field, Code: podbridge.CodeUnknownField, Severity: podbridge.Refused, Scope: podbridge.ScopePod,
				Message:     fmt.Sprintf("This field %s, so it can't be judged or translated. Build the program with a newer one.", newer),
				NamedWaiver: string(podbridge.CodeUnknownField),
			})
		default:
			r.add(&Error{
				Position: Position{r.file.name, f.Key.Line}, Field: f.Path, Newer: true,
				Message: fmt.Sprintf("the field %s; upgrade that module", newer),
			})
		}
	}
	return findings
}
