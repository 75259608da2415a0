module github.com/podbridge/podbridge/examples/kubelet

go 1.26.0
