package manifest_test

import (
	"fmt"

	"github.com/podbridge/podbridge/manifest"
)

func ExampleParse() {
	pods, err := manifest.Parse("shop.yaml", []byte(`apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {MODE: live}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  template:
    spec:
      containers:
      - name: db
        image: postgres:17
        envFrom:
        - configMapRef: {name: settings}
`))
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, p := range pods {
		fmt.Println(p.Position, p.Kind, p.Pod.Name, p.Sources.ConfigMaps[0].Data)
	}
	// Output: shop.yaml:6 StatefulSet db-0 map[MODE:live]
}

func ExampleError() {
	_, err := manifest.Parse("web.yaml", []byte(`apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers:
  - name: web
    imgae: nginx
`))
	fmt.Println(err)
	// Output: web.yaml:7: spec.containers[0].imgae: unknown field; did you mean "image"?
}
