package plan_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// A product is a pod in which two things grow with n, so that careless work grows with n².
type product struct {
	name string
	// limited is true if the plan itself grows with n², so that a limit must end it.
	limited bool
	grow    func(tb testing.TB, n int, opts *plan.Options) *v1.Pod
}

func containers(pod *v1.Pod, n int) *v1.Pod {
	pod.Spec.Containers = slices.Repeat(pod.Spec.Containers, n)
	for i := range n {
		pod.Spec.Containers[i].Name = fmt.Sprint("c", i)
	}
	return pod
}

func manyKeys(n int, opts *plan.Options) {
	for i := range n {
		opts.Sources.ConfigMaps[0].Data[fmt.Sprint("k", i)] = ""
	}
}

func manyLogins(n int, opts *plan.Options) {
	var logins []string
	for i := range n {
		logins = append(logins, fmt.Sprintf(`"r%d.example.com": {}`, i))
	}
	secret := opts.Sources.Secrets[0]
	secret.Type, secret.StringData = v1.SecretTypeDockercfg, map[string]string{v1.DockerConfigKey: "{" + strings.Join(logins, ",") + "}"}
}

func sources(tb testing.TB, source string, n int) *v1.Pod {
	tb.Helper()
	pod := mounting(tb, "projected: {sources: ["+source+"]}", "", "securityContext: {runAsUser: 1}")
	projected := pod.Spec.Volumes[0].Projected
	projected.Sources = slices.Repeat(projected.Sources, n)
	return pod
}

var products = []product{
	{"services by containers", true, func(tb testing.TB, n int, opts *plan.Options) *v1.Pod {
		for i := range n {
			opts.Sources.Services = append(opts.Sources.Services, &v1.Service{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("s", i)}, Spec: v1.ServiceSpec{ClusterIP: "192.0.2.2", Ports: []v1.ServicePort{{Port: 1}}},
			})
		}
		return containers(podWith(tb, ""), n)
	}},
	{"keys by envFrom", true, func(tb testing.TB, n int, opts *plan.Options) *v1.Pod {
		manyKeys(n, opts)
		pod := podWith(tb, "envFrom: [{configMapRef: {name: conf}}]")
		pod.Spec.Containers[0].EnvFrom = slices.Repeat(pod.Spec.Containers[0].EnvFrom, n)
		return pod
	}},
	{"keys by sources", true, func(tb testing.TB, n int, opts *plan.Options) *v1.Pod {
		manyKeys(n, opts)
		return sources(tb, "{configMap: {name: conf}}", n)
	}},
	{"keys by mounts", true, func(tb testing.TB, n int, opts *plan.Options) *v1.Pod {
		manyKeys(n, opts)
		return containers(mounting(tb, "configMap: {name: conf}", ""), n)
	}},
	{"annotations by items", true, func(tb testing.TB, n int, _ *plan.Options) *v1.Pod {
		pod := sources(tb, "{downwardAPI: {items: [{path: a, fieldRef: {fieldPath: metadata.annotations}}]}}", n)
		pod.Annotations = map[string]string{"a": strings.Repeat("x", 150*n)}
		return pod
	}},
	{"logins by containers", true, func(tb testing.TB, n int, opts *plan.Options) *v1.Pod {
		manyLogins(n, opts)
		return containers(podWith(tb, "", "imagePullSecrets: [{name: keys}]"), n)
	}},
	{"logins by references", false, func(tb testing.TB, n int, opts *plan.Options) *v1.Pod {
		manyLogins(n, opts)
		pod := podWith(tb, "", "imagePullSecrets: [{name: keys}]")
		pod.Spec.ImagePullSecrets = slices.Repeat(pod.Spec.ImagePullSecrets, n)
		return pod
	}},
	{"tokens by containers", false, func(tb testing.TB, n int, opts *plan.Options) *v1.Pod {
		opts.Sources.Tokens = map[string]string{"": "jwt"}
		pod := sources(tb, "{serviceAccountToken: {path: t}}", n)
		return containers(pod, n)
	}},
	{"sidecars' resources by init containers", false, func(tb testing.TB, n int, _ *plan.Options) *v1.Pod {
		pod := podWith(tb, "", "resources: {limits: {cpu: 1}}")
		for i := range n {
			own := v1.ResourceList{v1.ResourceName(fmt.Sprint("example.com/r", i)): resource.MustParse("1")}
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, v1.Container{Name: fmt.Sprint("i", i), Image: "i"},
				v1.Container{Name: fmt.Sprint("s", i), Image: "i", RestartPolicy: ptr.To(v1.ContainerRestartPolicyAlways), Resources: v1.ResourceRequirements{Limits: own}})
		}
		return pod
	}},
	{"a name by missing keys", false, func(tb testing.TB, n int, opts *plan.Options) *v1.Pod {
		pod := mounting(tb, "configMap: {items: [{key: none, path: p}]}", "")
		source := pod.Spec.Volumes[0].ConfigMap
		source.Name, source.Items = strings.Repeat("x", 10*n), slices.Repeat(source.Items, n)
		opts.Sources.ConfigMaps[0].Name = source.Name
		return pod
	}},
	{"a path by its depth", false, func(tb testing.TB, n int, _ *plan.Options) *v1.Pod {
		return mounting(tb, "configMap: {name: conf, items: [{key: a, path: "+strings.Repeat("d/", 10*n)+"f}]}", "")
	}},
}

func TestWorkDoesNotGrowWithTheSquareOfAPod(t *testing.T) {
	for _, c := range products {
		// allocated returns the bytes that planning takes, and how it ends.
		allocated := func(n int) (uint64, error) {
			opts := objects()
			pod := c.grow(t, n, &opts)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := plan.New(pod, opts)
			runtime.ReadMemStats(&after)
			return after.TotalAlloc - before.TotalAlloc, err
		}
		small, _ := allocated(1000)
		large, err := allocated(2000)
		assert.Less(t, large, 3*small, c.name)
		assert.Equal(t, c.limited, strings.Contains(fmt.Sprint(err), string(podbridge.CodeTooLarge)), c.name)
	}
}

func BenchmarkProducts(b *testing.B) {
	for _, c := range products {
		for _, n := range []int{1000, 10000} {
			b.Run(fmt.Sprint(c.name, "/", n), func(b *testing.B) {
				opts := objects()
				pod := c.grow(b, n, &opts)
				b.ReportAllocs()
				for b.Loop() {
					_, _ = plan.New(pod, opts)
				}
			})
		}
	}
}
