package nomadclient_test

import (
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/nomad/nomadclient"
)

func ExampleNew() {
	env := map[string]string{"NOMAD_ADDR": "http://127.0.0.1:4646"} // A program passes os.Getenv.
	cfg, err := nomadclient.ConfigFromEnv(func(name string) string { return env[name] })
	if err != nil {
		fmt.Println(err)
		return
	}
	cfg.Cluster, cfg.Node = "production", "nomad-1"
	cfg.Mutate = func(_ podbridge.Identity, r *nomad.Request) error {
		r.Job.Priority = ptr.To(30)
		return nil
	}
	client, err := nomadclient.New(cfg)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer client.Close()
	fmt.Println(client.Owner())
	// Output: production nomad-1
}
