package validation

import (
	"reflect"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// volumes checks every volume. A plan, like a kubelet, looks only at those that are used.
func (p place) volumes(volumes []v1.Volume) {
	for i := range volumes {
		at, s := p.child("volumes").index(i), &volumes[i].VolumeSource
		at.oneSource(s)
		switch {
		case s.ConfigMap != nil:
			at.child("configMap.defaultMode").mode(s.ConfigMap.DefaultMode)
			at.child("configMap").keys("name", s.ConfigMap.Name, s.ConfigMap.Items, nil)
		case s.Secret != nil:
			at.child("secret.defaultMode").mode(s.Secret.DefaultMode)
			at.child("secret").keys("secretName", s.Secret.SecretName, s.Secret.Items, nil)
		case s.DownwardAPI != nil:
			at.child("downwardAPI.defaultMode").mode(s.DownwardAPI.DefaultMode)
			at.child("downwardAPI").downwardFiles(s.DownwardAPI.Items, nil)
		case s.Projected != nil:
			at.child("projected").projected(s.Projected)
		case s.HostPath != nil:
			at.child("hostPath.path").rejectIf(hasBackstep(s.HostPath.Path), "The path can't have \"..\" in it.")
			oneOfIfSet(at.child("hostPath.type"), ptr.Deref(s.HostPath.Type, ""),
				"DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket", "CharDevice", "BlockDevice")
		case s.Ephemeral != nil:
			template := at.child("ephemeral.volumeClaimTemplate")
			if template.require(s.Ephemeral.VolumeClaimTemplate != nil); s.Ephemeral.VolumeClaimTemplate != nil {
				template.child("spec").claim(&s.Ephemeral.VolumeClaimTemplate.Spec)
			}
		}
	}
}

// oneSource checks that at most one source is set, and that it has its required strings.
// In k8s.io/api, those are the ones whose tag lacks omitempty.
func (p place) oneSource(volume *v1.VolumeSource) {
	var sources int
	all := reflect.ValueOf(volume).Elem()
	for i := range all.NumField() {
		source := reflect.Indirect(all.Field(i))
		if source.Kind() != reflect.Struct {
			continue
		}
		sources++
		kind, _, _ := strings.Cut(all.Type().Field(i).Tag.Get("json"), ",")
		for j := range source.NumField() {
			name, _, optional := strings.Cut(source.Type().Field(j).Tag.Get("json"), ",")
			if !optional && source.Field(j).Kind() == reflect.String {
				p.child(kind).child(name).require(!source.Field(j).IsZero())
			}
		}
	}
	p.rejectIf(sources > 1, "A volume can have only one source.")
}

func (p place) mode(mode *int32) {
	p.rejectIf(mode != nil && (*mode < 0 || *mode > 0o777), "The mode must be between 0 and 0777. An octal number needs its leading 0, and JSON has none.")
}

// file checks one file of a volume. In a projected volume, paths holds those of the others.
func (p place) file(path string, mode *int32, paths seen) {
	at := p.child("path")
	at.require(path != "")
	at.relativePath(path)
	at.rejectIf(strings.HasPrefix(path, "..") && !hasBackstep(path), "The path can't start with \"..\".")
	if paths != nil {
		paths.once(at, path)
	}
	p.child("mode").mode(mode)
}

func (p place) keys(nameField, name string, items []v1.KeyToPath, paths seen) {
	p.child(nameField).require(name != "")
	for i, item := range items {
		at := p.child("items").index(i)
		at.child("key").require(item.Key != "")
		at.file(item.Path, item.Mode, paths)
	}
}

func (p place) downwardFiles(items []v1.DownwardAPIVolumeFile, paths seen) {
	for i, item := range items {
		at := p.child("items").index(i)
		at.file(item.Path, item.Mode, paths)
		at.rejectIf(count(item.FieldRef != nil, item.ResourceFieldRef != nil) != 1, "This needs either a fieldRef or a resourceFieldRef.")
		at.downward(item.FieldRef, item.ResourceFieldRef)
		if ref := item.ResourceFieldRef; ref != nil {
			at.child("resourceFieldRef.containerName").require(ref.ContainerName != "")
		}
	}
}

func (p place) projected(volume *v1.ProjectedVolumeSource) {
	p.child("defaultMode").mode(volume.DefaultMode)
	paths := seen{}
	for i, s := range volume.Sources {
		at := p.child("sources").index(i)
		at.rejectIf(count(s.ConfigMap != nil, s.Secret != nil, s.DownwardAPI != nil, s.ServiceAccountToken != nil) > 1,
			"Each source needs an item of its own in the list.")
		switch token := s.ServiceAccountToken; {
		case s.ConfigMap != nil:
			at.child("configMap").keys("name", s.ConfigMap.Name, s.ConfigMap.Items, paths)
		case s.Secret != nil:
			at.child("secret").keys("name", s.Secret.Name, s.Secret.Items, paths)
		case s.DownwardAPI != nil:
			at.child("downwardAPI").downwardFiles(s.DownwardAPI.Items, paths)
		case token != nil:
			at.child("serviceAccountToken").file(token.Path, nil, nil)
			atLeast(at.child("serviceAccountToken.expirationSeconds"), token.ExpirationSeconds, 600)
		}
	}
}

func (p place) claim(spec *v1.PersistentVolumeClaimSpec) {
	modes := p.child("accessModes")
	modes.require(len(spec.AccessModes) > 0)
	for i, mode := range spec.AccessModes {
		oneOf(modes.index(i), mode, "ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod")
	}
	isShared := func(mode v1.PersistentVolumeAccessMode) bool { return mode != v1.ReadWriteOncePod }
	modes.rejectIf(slices.Contains(spec.AccessModes, v1.ReadWriteOncePod) && slices.ContainsFunc(spec.AccessModes, isShared),
		"ReadWriteOncePod can't be combined with another mode.")
	p.child("resources.requests[storage]").rejectIf(spec.Resources.Requests.Storage().Sign() <= 0, "A claim needs a size above 0.")
	p.child("storageClassName").isIfSet(dnsSubdomain, ptr.Deref(spec.StorageClassName, ""))
	oneOfIfGiven(p.child("volumeMode"), spec.VolumeMode, "Filesystem", "Block")
	p.child("selector").selector(spec.Selector)
}
