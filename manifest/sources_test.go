package manifest_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func configMap(value string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {k: " + value + "}}"
}

// podUsing is a pod that refers to configMap's object. The text goes into its metadata.
func podUsing(metadata string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: p, " + metadata + "}, " +
		"spec: {containers: [{name: c, envFrom: [{configMapRef: {name: settings}}]}]}}"
}

func bare(kind, namespace, name string) string {
	return "{apiVersion: v1, kind: " + kind + ", metadata: {name: " + name + ", namespace: '" + namespace + "'}}"
}

func namesOf[T metav1.Object](objects []T) []string {
	var names []string
	for _, o := range objects {
		names = append(names, o.GetNamespace()+"/"+o.GetName())
	}
	return names
}

func TestSourcesAreWhatThePodRefersTo(t *testing.T) {
	got := parseOne(t, docs(`
apiVersion: v1
kind: Pod
metadata: {name: p, namespace: shop}
spec:
  imagePullSecrets: [{name: pull}]
  containers:
  - name: c
    envFrom: [{configMapRef: {name: used}}, {configMapRef: {name: absent}}]
    volumeMounts: [{name: a, mountPath: /a}, {name: b, mountPath: /b}, {name: c, mountPath: /c}]
  volumes:
  - {name: a, persistentVolumeClaim: {claimName: bound}}
  - {name: b, persistentVolumeClaim: {claimName: expected}}
  - {name: c, persistentVolumeClaim: {claimName: unbound}}`,
		bare("ConfigMap", "shop", "used"), bare("ConfigMap", "shop", "unused"), bare("ConfigMap", "other", "used"),
		bare("Secret", "shop", "pull"), bare("Secret", "shop", "used"),
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: bound, namespace: shop}, spec: {volumeName: one}}",
		bare("PersistentVolumeClaim", "shop", "expected"), bare("PersistentVolumeClaim", "shop", "unbound"),
		bare("PersistentVolume", "ignored", "one"), bare("PersistentVolume", "", "free"),
		"{apiVersion: v1, kind: PersistentVolume, metadata: {name: two}, spec: {claimRef: {namespace: shop, name: expected}}}",
	)).Sources
	assert.Equal(t, []string{"shop/used"}, namesOf(got.ConfigMaps))
	assert.Equal(t, []string{"shop/pull"}, namesOf(got.Secrets))
	require.Equal(t, []string{"shop/bound", "shop/expected", "shop/unbound"}, namesOf(got.Claims))
	assert.Equal(t, []string{"/one", "/two"}, namesOf(got.Volumes))
}

func TestServices(t *testing.T) {
	service := func(namespace, name, address string) string {
		return "{apiVersion: v1, kind: Service, metadata: {name: " + name + ", namespace: " + namespace + "}, spec: {clusterIP: '" + address + "'}}"
	}
	services := docs(service("default", "kubernetes", "10.96.0.1"), service("default", "web", "10.96.0.2"), service("shop", "db", "10.96.0.3"),
		service("shop", "unnamed", ""), service("shop", "order-service", ""))
	for _, tc := range []struct {
		namespace, links string
		want             []string
	}{
		{"default", "null", []string{"default/kubernetes", "default/web"}},
		{"default", "false", []string{"default/kubernetes"}},
		{"shop", "true", []string{"shop/db", "default/kubernetes", "shop/order-service"}},
		{"shop", "false", []string{"default/kubernetes"}},
	} {
		pod := strings.Replace(podUsing("namespace: "+tc.namespace), "spec: {", "spec: {enableServiceLinks: "+tc.links+", ", 1)
		pod = strings.Replace(pod, "name: c,", "name: c, args: [$(ORDER_SERVICE_SERVICE_HOST)],", 1)
		assert.Equal(t, tc.want, namesOf(parseOne(t, docs(pod, services)).Sources.Services), "%+v", tc)
	}
}

func TestTheNearestServiceOfANameGivesTheAddress(t *testing.T) {
	service := func(address string) string {
		return "{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {clusterIP: " + address + "}}"
	}
	inTree(t, map[string]string{"a/f.yaml": docs(service("10.96.0.1"), webPod), "b/f.yaml": docs(service("10.96.0.2"), webPod)})
	pods, _ := load(t, ".")
	for i, want := range []string{"10.96.0.1", "10.96.0.2"} {
		require.Len(t, pods[i].Sources.Services, 1)
		assert.Equal(t, want, pods[i].Sources.Services[0].Spec.ClusterIP)
	}
}

func TestTheNearestNamesakeWins(t *testing.T) {
	inTree(t, map[string]string{
		"a/1.yaml": docs(configMap("replaced"), podUsing(""), configMap("own-file")),
		"a/2.yaml": podUsing(""),
		"a/3.yaml": configMap("own-directory"),
		"b/1.yaml": podUsing(""),
		"c/1.yaml": configMap("last"),
	})
	pods, warnings := load(t, ".")
	var values []string
	for _, p := range pods {
		values = append(values, p.Sources.ConfigMaps[0].Data["k"])
	}
	assert.Equal(t, []string{"own-file", "own-directory", "last"}, values)
	assert.Equal(t, []string{
		`a/2.yaml:1: ConfigMap "settings" is given more than once, with differences; using the one at a/3.yaml:1`,
		`b/1.yaml:1: ConfigMap "settings" is given more than once, with differences; using the one at c/1.yaml:1`,
	}, warnings)
}

func TestEqualNamesakesAreNoSurprise(t *testing.T) {
	inTree(t, map[string]string{"1.yaml": configMap("a"), "2.yaml": configMap("a"), "3.yaml": podUsing("")})
	_, warnings := load(t, ".")
	assert.Empty(t, warnings)
}

func TestAReferenceStaysInItsNamespace(t *testing.T) {
	inTree(t, map[string]string{"f.yaml": docs(podUsing("namespace: shop"), configMap("a"))})
	pods, warnings := load(t, "f.yaml")
	assert.Empty(t, pods[0].Sources.ConfigMaps)
	assert.Equal(t, []string{
		`f.yaml:1: ConfigMap "settings" at f.yaml:3 is in namespace "default", so this Pod in "shop" can't use it`,
	}, warnings)
}
