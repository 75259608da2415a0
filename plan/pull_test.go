package plan_test

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/distribution/reference"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// pulling returns a pod with a pull secret for each Docker configuration.
func pulling(t *testing.T, image string, configs ...string) (*v1.Pod, plan.Options) {
	pod, opts := podWith(t, ""), objects()
	pod.Spec.Containers[0].Image = image
	for i, config := range configs {
		name := fmt.Sprint("pull", i)
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, v1.LocalObjectReference{Name: name})
		opts.Sources.Secrets = append(opts.Sources.Secrets, &v1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Type: v1.SecretTypeDockerConfigJson,
			Data: map[string][]byte{v1.DockerConfigJsonKey: []byte(config)},
		})
	}
	return pod, opts
}

func logins(t *testing.T, image string, configs ...string) (all []string) {
	pod, opts := pulling(t, image, configs...)
	for _, c := range mustPlan(t, pod, opts).Containers[0].Credentials {
		all = append(all, c.Username.Reveal()+"/"+c.Password.Reveal())
	}
	return all
}

func login(key, user string) string {
	return fmt.Sprintf(`{"auths": {%q: {"username": %q, "password": "pw"}}}`, key, user)
}

func TestPullSecretMatching(t *testing.T) {
	for _, c := range []struct {
		key, image string
		matches    bool
	}{
		{"r.example.com", "r.example.com/app:1", true},
		{"https://r.example.com/v1/", "r.example.com/app", true},
		{"http://r.example.com/v2/team", "r.example.com/team/app", true},
		{"r.example.com/team", "r.example.com/team2/app", true},
		{"r.example.com/team/", "r.example.com/team2/app", false},
		{"r.example.com/app:1", "r.example.com/app:1", false},
		{"*.example.com", "r.example.com/app", true},
		{"*.example.com", "a.r.example.com/app", false},
		{"r*.*.com", "r1.example.com/app", true},
		{"r.example.com:443", "r.example.com/app", false},
		{"r.example.com", "r.example.com:5000/app", false},
		{"r.example.com:5000", "r.example.com:5000/app", true},
		{"[fd00::1]:5000", "[fd00::1]:5000/app", true},
		{"r.example.com", "r.example.com.evil.example/app", false},
		{"index.r.example.com", "r.example.com/app", false},
		{"r.example.com", "app", false},
	} {
		assert.Equal(t, c.matches, len(logins(t, c.image, login(c.key, "u"))) == 1, "%s for %s", c.key, c.image)
	}
}

func TestLoginsAreInAKubeletsOrder(t *testing.T) {
	assert.Equal(t, []string{"team/pw", "first/pw", "second/pw", "any/pw"}, logins(t, "r.example.com/team/app",
		login("*.example.com", "any"), login("r.example.com", "first"), login("r.example.com/team", "team"), login("https://r.example.com", "second")))
}

func TestTheRegistryOfBareNames(t *testing.T) {
	bare, err := reference.ParseNormalizedNamed("app")
	require.NoError(t, err)
	short := login(reference.Domain(bare), "short")
	index := login("https://index."+reference.Domain(bare)+"/v1/", "index")
	assert.Equal(t, []string{"index/pw"}, logins(t, "team/app", index))
	assert.Equal(t, []string{"short/pw"}, logins(t, "app", index, short))
}

func TestAuthOverridesTheLogin(t *testing.T) {
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawStdEncoding} {
		config := fmt.Sprintf(`{"auths": {"r.example.com": {"username": "x", "auth": %q}}}`, encoding.EncodeToString([]byte("me:p:ss")))
		assert.Equal(t, []string{"me/p:ss"}, logins(t, "r.example.com/app", config))
	}
}

func TestOtherPullSecrets(t *testing.T) {
	pod, opts := pulling(t, "r.example.com/app", "")
	secret := opts.Sources.Secrets[1]
	secret.Type, secret.StringData = v1.SecretTypeDockercfg, map[string]string{v1.DockerConfigKey: `{"r.example.com": {"username": "old"}}`}
	pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, v1.LocalObjectReference{Name: "absent"}, v1.LocalObjectReference{Name: "keys"})
	p := mustPlan(t, pod, opts)
	require.Len(t, p.Containers[0].Credentials, 1)
	assert.Equal(t, "r.example.com", p.Containers[0].Credentials[0].Registry)
	assert.Equal(t, []string{
		"spec.imagePullSecrets[0] dropped Unsupported", "spec.imagePullSecrets[1] dropped Ignored", "spec.imagePullSecrets[2] dropped Ignored",
	}, brief(leftOver(p, nil), podbridge.ScopePod))
}

var malformedConfigs = []string{`hunter2`, `{"auths": {"r": "hunter2"}}`, `{"auths": {"r": {"auth": "hunter2!"}}}`, `{"auths": {"r": {"auth": "aHVudGVyMg=="}}}`}

func TestAMalformedPullSecretIsNotQuoted(t *testing.T) {
	for _, config := range malformedConfigs {
		pod, opts := pulling(t, "app", config)
		assert.Equal(t, []string{"spec.imagePullSecrets[0] MissingReference"}, refusals(t, pod, opts))
		_, err := plan.New(pod, opts)
		assert.NotContains(t, err.Error(), "hunter2")

		pod.Spec.Containers[0].ImagePullPolicy = v1.PullNever
		assert.Contains(t, asked(t, pod, opts), "spec.imagePullSecrets[0] dropped Ignored")
	}
}

func FuzzPullSecret(f *testing.F) {
	for _, config := range append(malformedConfigs, login("r.example.com", "u"), login("[", "u"), login("*:*/%zz", "u"), `{"auths": null}`) {
		f.Add(config)
	}
	f.Fuzz(func(t *testing.T, config string) {
		pod, opts := pulling(t, "r.example.com/app", config)
		p, err := plan.New(pod, opts)
		if err != nil {
			assert.Equal(t, []string{"spec.imagePullSecrets[0] MissingReference"}, refusals(t, pod, opts))
			return
		}
		for _, c := range p.Containers[0].Credentials {
			assert.Equal(t, "r.example.com [redacted] [redacted]", fmt.Sprint(c.Registry, " ", c.Username, " ", c.Password))
		}
	})
}
