package lifecycle_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/provider"
)

func podWithVolumes(sources map[string]v1.VolumeSource) *v1.Pod {
	pod := newPod(container("app"))
	for name, source := range sources {
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: name, VolumeSource: source})
		pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, v1.VolumeMount{Name: name, MountPath: "/" + name})
	}
	return pod
}

func settingsVolume() v1.VolumeSource {
	return v1.VolumeSource{ConfigMap: &v1.ConfigMapVolumeSource{LocalObjectReference: named("settings")}}
}

func tokenVolume(seconds int64) v1.VolumeSource {
	return v1.VolumeSource{Projected: &v1.ProjectedVolumeSource{Sources: []v1.VolumeProjection{
		{ServiceAccountToken: &v1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: &seconds}},
	}}}
}

func TestFilesFollowTheirSources(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.source.put("settings", map[string]string{"a": "1", "b": "2"})
		r.start(podWithVolumes(map[string]v1.VolumeSource{
			"config": settingsVolume(),
			"later":  {Secret: &v1.SecretVolumeSource{SecretName: "later", Optional: ptr.To(true)}},
			"labels": {DownwardAPI: &v1.DownwardAPIVolumeSource{Items: []v1.DownwardAPIVolumeFile{
				{Path: "all", FieldRef: &v1.ObjectFieldSelector{FieldPath: "metadata.labels"}},
			}}},
		}))
		reads, _ := r.source.counts()
		r.pass(time.Hour)
		idleReads, _ := r.source.counts()
		assert.Equal(r.t, reads, idleReads, "an idle pod reads nothing")
		r.source.put("settings", map[string]string{"a": "1", "b": "2"})
		r.pass(0)
		assert.Empty(r.t, r.called("write"), "an unchanged source costs no call")

		r.source.put("settings", map[string]string{"a": "9", "c": "3"})
		r.pass(0)
		assert.Equal(r.t, "a=9 c=3", r.files("config"))
		r.source.put("later", map[string]string{"key": "here"})
		r.pass(0)
		assert.Equal(r.t, "key=here", r.files("later"))
		r.source.put("later", nil)
		r.pass(0)
		assert.Empty(r.t, r.files("later"))
		r.update(func(pod *v1.Pod) { pod.Labels = map[string]string{"tier": "web"} })
		assert.Equal(r.t, `all=tier="web"`, r.files("labels"))
		assert.Len(r.t, r.called("write"), 4)

		r.delete(0)
		_, watches := r.source.counts()
		assert.Zero(r.t, watches)
	})
}

func TestASourceThatCannotWatchIsPolled(t *testing.T) {
	withRig(t, func(r *rig) {
		r.cfg.Source = struct{ provider.Source }{r.source}
		r.source.put("settings", map[string]string{"a": "1"})
		r.start(podWithVolumes(map[string]v1.VolumeSource{"config": settingsVolume()}))
		r.source.put("settings", map[string]string{"a": "2"})
		r.pass(time.Hour)
		assert.Equal(r.t, []string{"1m0s write config"}, r.called("write"))
	})
}

func TestTokensAreRenewedAtFourFifthsOfTheirLife(t *testing.T) {
	for name, c := range map[string]struct {
		asked, given int64
		want         time.Duration
	}{
		"as asked":                   {600, 0, 8 * time.Minute},
		"cut short by the server":    {7200, 3600, 48 * time.Minute},
		"extended by the server":     {3600, 365 * 24 * 3600, 48 * time.Minute},
		"after a day at the longest": {7 * 24 * 3600, 0, 24 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.source.tokenLife = c.given
				r.start(podWithVolumes(map[string]v1.VolumeSource{"token": tokenVolume(c.asked)}))
				r.pass(2 * c.want)
				assert.Equal(r.t, []string{c.want.String() + " write token", (2 * c.want).String() + " write token"}, r.called("write"))
				assert.Contains(r.t, r.files("token"), "number3")
			})
		})
	}
}

func TestAMissingSourceHoldsUpNoOtherVolume(t *testing.T) {
	withRig(t, func(r *rig) {
		pod := podWithVolumes(map[string]v1.VolumeSource{"config": settingsVolume(), "token": tokenVolume(600)})
		pod.Spec.Containers[0].EnvFrom = []v1.EnvFromSource{{SecretRef: &v1.SecretEnvSource{LocalObjectReference: named("env")}}}
		r.source.put("env", map[string]string{"KEY": "value"})
		r.start(pod)
		const missing = `MountVolume.SetUp failed for volume "config" : ConfigMap "settings" was not found.`
		assert.Equal(r.t, []string{missing}, r.told("FailedMount"), "before the start")
		r.source.put("settings", map[string]string{"a": "1"})
		r.pass(10 * time.Second)

		r.source.put("env", nil)
		r.source.put("settings", nil)
		r.pass(9 * time.Minute)
		assert.Equal(r.t, "a=1", r.files("config"))
		assert.Contains(r.t, r.files("token"), "number2")
		assert.Equal(r.t, []string{missing, missing}, r.told("FailedMount"))
	})
}

func TestFilesCatchUpAfterAnOutageAndARestart(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.source.put("settings", map[string]string{"a": "1"})
		r.start(podWithVolumes(map[string]v1.VolumeSource{"config": settingsVolume(), "token": tokenVolume(600)}))
		r.fail("", errAway)
		r.source.put("settings", map[string]string{"a": "2"})
		r.pass(10 * time.Minute)
		r.fail("", nil)
		r.pass(time.Minute)
		assert.Equal(r.t, "a=2", r.files("config"))
		assert.NotContains(r.t, r.files("token"), "number1")

		r.shutDown()
		token := r.files("token")
		r.source.put("settings", map[string]string{"a": "3"})
		r.boot()
		assert.Equal(r.t, "a=3", r.files("config"))
		assert.NotEqual(r.t, token, r.files("token"))
	})
}
