package plan

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/newer"
	"github.com/podbridge/podbridge/internal/podspec"
)

// What the API server adds to a pod for its service account.
const (
	tokenVolumePrefix = "kube-api-access-"
	tokenMountPath    = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// caFiles has the file that the token volume takes from each of its ConfigMaps.
var caFiles = map[string]string{"kube-root-ca.crt": "ca.crt", "openshift-service-ca.crt": "service-ca.crt"}

// isTokenVolume reports whether a volume is the one that the API server adds to every pod.
// Findings on that one never refuse, so nothing that a user chooses may pass for it.
func isTokenVolume(v *v1.Volume) bool {
	p := v.Projected
	return strings.HasPrefix(v.Name, tokenVolumePrefix) && p != nil && len(p.Sources) > 0 && p.Sources[0].ServiceAccountToken != nil &&
		ptr.Deref(p.DefaultMode, podspec.FileMode) == podspec.FileMode && newer.ProjectedUser(p) == nil &&
		!slices.ContainsFunc(p.Sources, func(s v1.VolumeProjection) bool { return !isTokenSource(&s) })
}

func isTokenSource(s *v1.VolumeProjection) bool {
	switch {
	case s.ConfigMap != nil:
		file := caFiles[s.ConfigMap.Name]
		return file != "" && len(s.ConfigMap.Items) == 1 && s.ConfigMap.Items[0] == v1.KeyToPath{Key: file, Path: file}
	case s.Secret != nil:
		return false
	case s.DownwardAPI != nil:
		items := s.DownwardAPI.Items
		return len(items) == 1 && items[0].FieldRef != nil && items[0].FieldRef.FieldPath == "metadata.namespace" &&
			items[0] == v1.DownwardAPIVolumeFile{Path: "namespace", FieldRef: items[0].FieldRef}
	}
	token := s.ServiceAccountToken
	return token != nil && *token == v1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: token.ExpirationSeconds}
}

// isTokenMount is isTokenVolume for a mount.
func isTokenMount(m *v1.VolumeMount) bool {
	return m.MountPath == tokenMountPath && m.SubPath == "" && m.SubPathExpr == "" && len(newer.BindMountOptions(m)) == 0 &&
		ptr.Deref(m.MountPropagation, v1.MountPropagationNone) == v1.MountPropagationNone &&
		ptr.Deref(m.RecursiveReadOnly, v1.RecursiveReadOnlyDisabled) == v1.RecursiveReadOnlyDisabled
}

// admitTokenVolume gives the token volume node scope. It reports false if the host
// has no token for it.
func (b *builder) admitTokenVolume(v *Volume, spec *v1.ProjectedVolumeSource) bool {
	v.Field.defaultIf(true)
	if _, ok := b.opts.Sources.Token(tokenFor(spec.Sources[0].ServiceAccountToken)); !ok && !b.opts.AssumeReferences {
		v.Field.left = leftNoToken
		return false
	}
	v.Field.left = leftTokenVolume
	return true
}

// lacksRootCA reports whether the token volume has to do without a CA certificate.
func (b *builder) lacksRootCA(f *Field, source *v1.ConfigMapProjection) bool {
	if !f.nodeScope || b.opts.AssumeReferences || b.configMaps.find(source.Name) != nil {
		return false
	}
	b.report(f, podbridge.Dropped, podbridge.CodeNotConfigured,
		"ConfigMap "+quote(source.Name)+" was not given, so the service-account token comes without that CA certificate.")
	return true
}

func (b *builder) projectToken(p *projection, f *Field, source *v1.ServiceAccountTokenProjection) {
	content := SecretText(placeholder)
	if token, ok := b.opts.Sources.Token(tokenFor(source)); ok {
		content = b.secret(token)
	} else if source.Audience == "" {
		b.missing(f, "A service-account token")
	} else {
		b.missing(f, "A service-account token for the audience "+quote(source.Audience))
	}
	b.field(f, "", leftTokenExpires)
	file := b.addFile(p, f, source.Path, content, nil, newer.TokenUser(source))
	if file == nil {
		return
	}
	if !b.tokenUserKnown {
		b.tokenUser, b.tokenUserKnown = commonUser(&b.spec), true
	}
	// A token is for its owner alone, if a kubelet can tell who that is.
	if user := b.tokenUser; user != nil && newer.TokenUser(source) == nil && !p.user.Set() {
		b.ownFile(p, file, Part[int64]{b.field(f, "", nil), *user})
	}
	if file.Owner.Set() {
		file.Owner.Value.Mode = 0o600
		if b.plan.FSGroup.Set() {
			file.Owner.Value.Mode |= groupRead
		}
	}
}

// commonUser returns the user that all containers run as, if there is one.
func commonUser(spec *v1.PodSpec) (common *int64) {
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		user := spec.SecurityContext.RunAsUser
		if c.SecurityContext != nil {
			user = cmp.Or(c.SecurityContext.RunAsUser, user)
		}
		if user == nil || common != nil && *common != *user {
			return nil
		}
		common = user
	}
	return common
}

// checkTokenAdmitted tells of a raw manifest that counts on the token volume, which only
// an API server adds.
func (b *builder) checkTokenAdmitted() {
	spec, name := &b.spec, "serviceAccountName"
	named := spec.ServiceAccountName != "default"
	if b.plan.Identity.UID != "" || !ptr.Deref(spec.AutomountServiceAccountToken, named) {
		return
	}
	for _, c := range podspec.Containers(spec) {
		if slices.ContainsFunc(c.VolumeMounts, func(m v1.VolumeMount) bool { return m.MountPath == tokenMountPath }) {
			return
		}
	}
	if !named {
		name = "automountServiceAccountToken"
	}
	b.report(b.root.Child(name).NodeScope(), podbridge.Dropped, podbridge.CodeIgnored,
		"No API server has admitted this pod, so it has no service-account token volume yet.")
}
