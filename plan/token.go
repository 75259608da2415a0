package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
)

// What the API server adds to a pod for its service account.
const (
	tokenVolumePrefix = "kube-api-access-"
	tokenMountPath    = "/var/run/secrets/kubernetes.io/serviceaccount"
	rootCAConfigMap   = "kube-root-ca.crt"
)

// isTokenVolume reports whether a volume is the one that the API server adds to every
// pod. The name is not enough: nothing that a user puts in a volume may pass for a default.
func isTokenVolume(v *v1.Volume) bool {
	if !strings.HasPrefix(v.Name, tokenVolumePrefix) || v.Projected == nil || len(v.Projected.Sources) == 0 {
		return false
	}
	return v.Projected.Sources[0].ServiceAccountToken != nil && !slices.ContainsFunc(v.Projected.Sources, func(s v1.VolumeProjection) bool {
		switch {
		case s.ServiceAccountToken != nil:
			return s.ServiceAccountToken.Audience != ""
		case s.ConfigMap != nil:
			return s.ConfigMap.Name != rootCAConfigMap && s.ConfigMap.Name != "openshift-service-ca.crt"
		}
		return s.DownwardAPI == nil
	})
}

// admitTokenVolume gives the token volume node scope. It reports false if the host
// has no token for it.
func (b *builder) admitTokenVolume(v *Volume) bool {
	v.Field.defaultIf(true)
	if _, ok := b.opts.Sources.Tokens[""]; !ok && !b.opts.AssumeReferences {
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
		"ConfigMap "+strconv.Quote(source.Name)+" was not given, so the service-account token comes without that CA certificate.")
	return true
}

func (b *builder) projectToken(p *projection, f *Field, source *v1.ServiceAccountTokenProjection) {
	content := SecretText(placeholder)
	if token, ok := b.opts.Sources.Tokens[source.Audience]; ok {
		content = b.secret(token)
	} else {
		b.missing(f, "A service-account token for the audience "+strconv.Quote(source.Audience))
	}
	b.field(f, "", leftTokenExpires)
	file := b.addFile(p, f, source.Path, content, nil, source.User)
	if file == nil {
		return
	}
	// A token is for its owner alone, if a kubelet can tell who that is.
	if user := commonUser(&b.spec); user != nil && source.User == nil && !p.user.Set() {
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
	for c := range allContainers(spec) {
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
	for c := range allContainers(spec) {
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
