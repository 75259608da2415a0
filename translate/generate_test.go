package translate_test

import (
	"encoding/base64"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/plan"
)

// marker is in every secret value of a generated input, and nowhere else.
const marker = "S3CR3TMARK"

type input struct {
	pod  *v1.Pod
	opts plan.Options
}

func (in input) deepCopy() input {
	out := input{in.pod.DeepCopy(), in.opts}
	sources := &out.opts.Sources
	sources.ConfigMaps, sources.Secrets, sources.Services = copies(sources.ConfigMaps), copies(sources.Secrets), copies(sources.Services)
	sources.Claims, sources.Volumes = copies(sources.Claims), copies(sources.Volumes)
	out.opts.Node.ClusterDNS = append([]string(nil), in.opts.Node.ClusterDNS...)
	return out
}

func copies[T interface{ DeepCopy() T }](objects []T) (all []T) {
	for _, o := range objects {
		all = append(all, o.DeepCopy())
	}
	return all
}

var (
	oddWords = []string{
		"", "a", "app", "/", "/data", "..", "a/b", "$(A)", "$(S)", "--x=$(S)", "$$", "${x}", "%{", "{{", "\"'\\", "a\nb", "é", "\xff",
		"Always", "Never", "Memory", "UDP", "Localhost", "ALL", "status.podIP", "192.0.2.1", strings.Repeat("x", 300),
	}
	oddNumbers    = []int64{0, 1, -1, 80, 0o400, 65535, math.MaxInt32, math.MaxInt64}
	oddQuantities = []string{"0", "1m", "1", "3", "100Mi", "1Pi", "8Ei", "1e30"}
	resourceNames = []string{"cpu", "memory", "ephemeral-storage", "nvidia.com/gpu", "hugepages-2Mi"}
)

// inputs are conformance's fixtures, with odd secrets and a few fields set at random.
func inputs() *rapid.Generator[input] {
	fixtures := conformance.Fixtures()
	return rapid.Custom(func(t *rapid.T) input {
		// rapid favours small numbers, and every field should be as likely as the next.
		var seed [32]byte
		copy(seed[:], rapid.SliceOfN(rapid.Byte(), 32, 32).Draw(t, "seed"))
		r := rand.New(rand.NewChaCha8(seed))

		fixture := pick(r, fixtures)
		in := input{fixture.Pod, fixture.Options}.deepCopy()
		plantSecrets(r, &in)
		for range r.IntN(4) {
			scramble(r, reflect.ValueOf(&in.pod.Spec).Elem())
			scramble(r, reflect.ValueOf(&in.pod.Spec.Containers).Elem())
		}
		in.opts.AssumeReferences = r.IntN(4) == 0
		if r.IntN(2) == 0 {
			in.opts.DisabledDuties = podbridge.Duties(r.Uint32() & r.Uint32())
			in.opts.LookUpImages = in.opts.AssumeReferences
		}
		if r.IntN(2) == 0 {
			// All but what would put a secret in the open on purpose.
			in.opts.Policy.Allow = []string{"Unsupported", "NotConfigured", "Altered", "Differs", "Ignored", "Unconfirmed"}
		}
		return in
	})
}

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

// plantSecrets puts the marker in every secret, and a secret in every container's env.
func plantSecrets(r *rand.Rand, in *input) {
	value := func() string { return pick(r, oddWords) + marker + pick(r, oddWords) }
	planted := &v1.Secret{StringData: map[string]string{"S": ""}}
	planted.Name = "planted"
	in.opts.Sources.Secrets = append(in.opts.Sources.Secrets, planted)
	for _, secret := range in.opts.Sources.Secrets {
		switch secret.Type {
		case v1.SecretTypeDockerConfigJson, v1.SecretTypeDockercfg:
			auth := base64.StdEncoding.EncodeToString([]byte("user:" + value()))
			secret.Type = v1.SecretTypeDockerConfigJson
			secret.StringData = map[string]string{v1.DockerConfigJsonKey: fmt.Sprintf(`{"auths": {"*.example.com": {"auth": %q}}}`, auth)}
		default:
			text := value()
			for key := range secret.Data {
				secret.Data[key] = []byte(text)
			}
			for key := range secret.StringData {
				secret.StringData[key] = text
			}
		}
	}
	in.opts.Sources.Tokens = map[string]string{"": marker}
	for i := range in.pod.Spec.Containers {
		c := &in.pod.Spec.Containers[i]
		c.EnvFrom = append(c.EnvFrom, v1.EnvFromSource{SecretRef: &v1.SecretEnvSource{LocalObjectReference: v1.LocalObjectReference{Name: planted.Name}}})
		if r.IntN(4) == 0 {
			c.Args = append(c.Args, "--secret=$(S)")
		}
	}
}

// scramble sets one leaf below v, making what is missing on the way.
func scramble(r *rand.Rand, v reflect.Value) {
	if q, ok := reflect.TypeAssert[*resource.Quantity](v.Addr()); ok {
		*q = resource.MustParse(pick(r, oddQuantities))
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		scramble(r, v.Elem())
	case reflect.Struct:
		if field := v.Field(r.IntN(v.NumField())); field.CanSet() {
			scramble(r, field)
		}
	case reflect.Slice:
		if v.Len() == 0 {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		}
		scramble(r, v.Index(r.IntN(v.Len())))
	case reflect.Map:
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		item := reflect.New(v.Type().Elem()).Elem()
		scramble(r, item)
		v.SetMapIndex(reflect.ValueOf(pick(r, resourceNames)).Convert(v.Type().Key()), item)
	case reflect.String:
		v.SetString(pick(r, oddWords))
	case reflect.Bool:
		v.SetBool(r.IntN(2) == 0)
	case reflect.Int32, reflect.Int64:
		v.SetInt(pick(r, oddNumbers))
	}
}
