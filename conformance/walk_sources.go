package conformance

import (
	"cmp"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// walkOptions holds the objects that walk.yaml names: of each kind a "one" and a "two".
func walkOptions(pod *v1.Pod) plan.Options {
	var s plan.Sources
	meta := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }
	for i, name := range []string{"one", "two"} {
		s.ConfigMaps = append(s.ConfigMaps, &v1.ConfigMap{
			ObjectMeta: meta(name), Data: map[string]string{"a": name + "-a", "b": name + "-b"},
		})
		login := fmt.Appendf(nil, `{"auths": {"example.com": {"username": %q, "password": "hidden-%s"}}}`, name, name)
		s.Secrets = append(s.Secrets,
			&v1.Secret{ObjectMeta: meta(name), Data: map[string][]byte{"a": []byte("hidden-a-" + name), "b": []byte("hidden-b-" + name)}},
			&v1.Secret{ObjectMeta: meta("pull-" + name), Type: v1.SecretTypeDockerConfigJson, Data: map[string][]byte{v1.DockerConfigJsonKey: login}},
		)
		s.Services = append(s.Services, &v1.Service{
			ObjectMeta: meta(name),
			Spec:       v1.ServiceSpec{ClusterIP: fmt.Sprint("198.51.100.", 20+i), Ports: []v1.ServicePort{{Port: 80}}},
		})
		s.Claims = append(s.Claims, boundClaim(meta(name), "pv-"+name))
		s.Volumes = append(s.Volumes, &v1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: "pv-" + name},
			Spec: v1.PersistentVolumeSpec{
				Capacity:               v1.ResourceList{v1.ResourceStorage: resource.MustParse("20Gi")},
				PersistentVolumeSource: v1.PersistentVolumeSource{NFS: &v1.NFSVolumeSource{Server: "nfs.example.com", Path: "/" + name}},
			},
		})
	}
	s.Services = append(s.Services, &v1.Service{
		ObjectMeta: meta("kubernetes"), Spec: v1.ServiceSpec{ClusterIP: "198.51.100.1", Ports: []v1.ServicePort{{Port: 443}}},
	})
	// The claim that the control plane makes for the ephemeral volume "data" of the pod "walk".
	generated := boundClaim(meta("walk-data"), "pv-one")
	generated.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "walk", UID: podUID, Controller: ptr.To(true)}}
	s.Claims = append(s.Claims, generated)

	opts := nodeOptions(s)
	account := cmp.Or(pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount)
	for _, token := range plan.Needs(pod).Tokens {
		opts.Sources.Tokens[token.Audience] = fmt.Sprintf("token-%s-%s-%d", account, token.Audience, token.ExpirationSeconds)
	}
	// With all waived, one field's refusal does not hide what becomes of the others.
	opts.Policy.Decide = func(podbridge.Finding) podbridge.Decision { return podbridge.Allow }
	return opts
}

func boundClaim(meta metav1.ObjectMeta, volume string) *v1.PersistentVolumeClaim {
	return &v1.PersistentVolumeClaim{
		ObjectMeta: meta,
		Spec:       v1.PersistentVolumeClaimSpec{VolumeName: volume},
		Status:     v1.PersistentVolumeClaimStatus{Phase: v1.ClaimBound},
	}
}
