package translate_test

import (
	"fmt"
	"log"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/manifest"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/translate"
)

func Example_waiver() {
	const text = `
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  hostUsers: false
  containers: [{name: app, image: "nginx:1.27"}]`
	pods, err := manifest.Parse("web.yaml", []byte(text))
	if err != nil {
		log.Fatal(err)
	}
	pod, opts := pods[0].Pod, translate.Options{Sources: pods[0].Sources}

	_, findings, err := translate.PodToJob(pod, nomad.Config{}, opts)
	fmt.Println(podbridge.KindOf(err), podbridge.Waivers(findings)) // refused [spec.hostUsers]

	opts.Policy.Allow = []string{"spec.hostUsers"}
	_, _, err = translate.PodToJob(pod, nomad.Config{}, opts)
	fmt.Println(err) // <nil>

	// Output:
	// refused [spec.hostUsers]
	// <nil>
}
