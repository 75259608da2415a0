package nodeconformance

import (
	"maps"

	"github.com/podbridge/podbridge/test/rig/cluster"
	"github.com/podbridge/podbridge/test/rig/lab"
)

// The guests can't pull the tests' images. These stand in for them, with what the tests need of each.

const testImages = "registry.k8s.io/e2e-test-images/"

func onBusybox(layers ...string) []string {
	return append([]string{lab.BusyboxLayer(), cluster.Tools("node-suite/shell")}, layers...)
}

func webServer() lab.Image {
	return lab.Image{
		Layers: onBusybox("../cluster/suite/web"),
		Cmd:    []string{"sh", "-c", "trap exit TERM; httpd -f -h /usr/local/apache2/htdocs & wait"},
	}
}

func agnhost(layers ...string) lab.Image {
	return lab.Image{Layers: layers, Entrypoint: []string{"/agnhost"}, Cmd: []string{"pause"}}
}

func nodeImages() map[string]lab.Image {
	return map[string]lab.Image{
		testImages + "busybox:1.37.0-1": {Layers: onBusybox(), Cmd: []string{"sh"}},
		testImages + "nonroot:1.4":      {Layers: onBusybox(), Cmd: []string{"sh"}, User: "1234"},
		testImages + "nonewprivs:1.3":   {Layers: onBusybox(cluster.Tools("node-suite/nonewprivs")), Cmd: []string{"nnp"}},
		testImages + "agnhost:2.56":     agnhost(onBusybox(cluster.Tools("node-suite/agnhost"))...),
		testImages + "nginx:1.14-4":     webServer(),
		testImages + "httpd:2.4.38-4":   webServer(),
	}
}

// The tests of the network call the real dig, curl and nc.
func clusterImages() map[string]lab.Image {
	images, clients := nodeImages(), cluster.Tools("cluster/clients")
	maps.Copy(images, map[string]lab.Image{
		testImages + "agnhost:2.56":        agnhost(clients, cluster.Tools("cluster-suite/agnhost")),
		testImages + "jessie-dnsutils:1.7": {Layers: []string{clients}, Cmd: []string{"sh"}},
		testImages + "nginx:1.15-4":        webServer(),
		testImages + "httpd:2.4.39-4":      webServer(),
		testImages + "nautilus:1.7":        webServer(),
	})
	return images
}

// One test runs these, and only its machine needs them.
func aggregatorImages() map[string]lab.Image {
	etcd := cluster.Tools("cluster/etcd")
	return map[string]lab.Image{
		"registry.k8s.io/etcd:3.6.4-0": {Layers: []string{etcd}, Cmd: []string{"etcd"}},
		testImages + "sample-apiserver:1.29.2": {
			Layers: []string{etcd, cluster.Tools("cluster-suite/sample-apiserver")}, Entrypoint: []string{"/sample-apiserver"},
		},
	}
}
