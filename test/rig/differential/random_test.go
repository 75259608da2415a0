package differential

import (
	"fmt"
	"math/rand/v2"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/plan"
)

const randomPods = 12

func oneOf[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

// randomPod combines mounts, users and security settings. A seed always gives the same pod.
func randomPod(seed uint64) (*v1.Pod, plan.Sources) {
	r := rand.New(rand.NewPCG(seed, 1))
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("random-%02d", seed), Labels: map[string]string{"tier": "web"}}}
	pod.Spec.SecurityContext = &v1.PodSecurityContext{
		RunAsUser:          oneOf(r, nil, nil, ptr.To(int64(1000)), ptr.To(int64(4321))),
		FSGroup:            oneOf(r, nil, ptr.To(int64(2000))),
		SupplementalGroups: oneOf(r, nil, nil, []int64{7, 5000}),
		SeccompProfile:     oneOf(r, nil, &v1.SeccompProfile{Type: v1.SeccompProfileTypeRuntimeDefault}, &v1.SeccompProfile{Type: v1.SeccompProfileTypeUnconfined}),
		Sysctls:            oneOf(r, nil, nil, nil, []v1.Sysctl{{Name: "net.ipv4.ip_local_port_range", Value: "20000 30000"}}),
	}
	for i := range 2 + r.IntN(3) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: fmt.Sprint("v", i), VolumeSource: randomVolume(r)})
	}
	pod.Spec.Containers = []v1.Container{randomContainer(r, "app", pod)}
	switch r.IntN(6) {
	case 0:
		pod.Spec.InitContainers = []v1.Container{randomContainer(r, "first", pod)}
	case 1:
		pod.Spec.Containers = append(pod.Spec.Containers, randomContainer(r, "other", pod))
	}
	meta := metav1.ObjectMeta{Namespace: v1.NamespaceDefault, Name: "files"}
	return pod, plan.Sources{
		ConfigMaps: []*v1.ConfigMap{{ObjectMeta: meta, Data: map[string]string{"a": "one\n", "b": "two"}}},
		Secrets:    []*v1.Secret{{ObjectMeta: meta, Data: map[string][]byte{"a": []byte("secret-one"), "b": {0, 0xff, '\n'}}}},
	}
}

// randomVolume returns an emptyDir, or a volume that has a file named a.
func randomVolume(r *rand.Rand) v1.VolumeSource {
	files := v1.LocalObjectReference{Name: "files"}
	mode := oneOf(r, nil, ptr.To(int32(0o400)), ptr.To(int32(0o440)), ptr.To(int32(0o755)))
	items := oneOf(r, nil, []v1.KeyToPath{{Key: "a", Path: "a"}, {Key: "b", Path: "deep/b", Mode: ptr.To(int32(0o600))}})
	labels := []v1.DownwardAPIVolumeFile{{Path: "labels", FieldRef: &v1.ObjectFieldSelector{FieldPath: "metadata.labels"}}}
	return oneOf(r,
		v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}},
		v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{Medium: v1.StorageMediumMemory}},
		v1.VolumeSource{ConfigMap: &v1.ConfigMapVolumeSource{LocalObjectReference: files, DefaultMode: mode, Items: items}},
		v1.VolumeSource{Secret: &v1.SecretVolumeSource{SecretName: files.Name, DefaultMode: mode, Items: items}},
		v1.VolumeSource{Projected: &v1.ProjectedVolumeSource{DefaultMode: mode, Sources: []v1.VolumeProjection{
			{Secret: &v1.SecretProjection{LocalObjectReference: files, Items: items}},
			{DownwardAPI: &v1.DownwardAPIProjection{Items: labels}},
			{ServiceAccountToken: &v1.ServiceAccountTokenProjection{Path: "token"}},
		}}},
	)
}

func randomContainer(r *rand.Rand, name string, pod *v1.Pod) v1.Container {
	c := v1.Container{Name: name, Image: reporterImage, SecurityContext: &v1.SecurityContext{
		RunAsUser:                oneOf(r, nil, nil, ptr.To(int64(0)), ptr.To(int64(1000))),
		AllowPrivilegeEscalation: oneOf(r, nil, ptr.To(false)),
		ReadOnlyRootFilesystem:   oneOf(r, nil, ptr.To(true)),
		Capabilities: oneOf(r, nil,
			&v1.Capabilities{Drop: []v1.Capability{"ALL"}},
			&v1.Capabilities{Drop: []v1.Capability{"ALL"}, Add: []v1.Capability{"NET_BIND_SERVICE"}},
			&v1.Capabilities{Drop: []v1.Capability{"NET_RAW"}, Add: []v1.Capability{"SYS_TIME"}}),
	}}
	// A group without a user depends on the runtime.
	if c.SecurityContext.RunAsUser != nil || pod.Spec.SecurityContext.RunAsUser != nil {
		c.SecurityContext.RunAsGroup = oneOf(r, nil, ptr.To(int64(3000)))
	}
	c.Resources.Limits = oneOf(r, nil, nil, v1.ResourceList{v1.ResourceCPU: resource.MustParse("400m"), v1.ResourceMemory: resource.MustParse("96Mi")})
	// Mounts go below the root, or into an earlier mount of a whole volume.
	parents := []string{"/mnt"}
	for _, volume := range pod.Spec.Volumes {
		mount := v1.VolumeMount{
			Name: volume.Name, MountPath: oneOf(r, slices.Concat(parents, []string{"/mnt"})...) + "/" + volume.Name,
			ReadOnly: r.IntN(4) == 0, SubPath: oneOf(r, "", "", "", "a"),
		}
		if mount.SubPath == "" && !mount.ReadOnly {
			parents = append(parents, mount.MountPath)
		}
		c.VolumeMounts = append(c.VolumeMounts, mount)
	}
	return c
}
