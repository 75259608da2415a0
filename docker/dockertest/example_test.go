package dockertest_test

import (
	"context"
	"fmt"
	"net/http/httptest"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge/docker/dockertest"
)

// The stand-in refuses what an engine refuses, with Docker's own client too.
func Example() {
	engine := httptest.NewServer(dockertest.New(dockertest.Options{}))
	defer engine.Close()
	docker, err := client.NewClientWithOpts(client.WithHost("tcp://" + engine.Listener.Addr().String()))
	if err != nil {
		panic(err)
	}
	defer docker.Close()

	_, err = docker.ContainerCreate(context.Background(),
		&container.Config{Image: "nginx:1.29", Hostname: "web"}, &container.HostConfig{NetworkMode: "container:sandbox"}, nil, nil, "web")
	fmt.Println(err)
	// Output: Error response from daemon: conflicting options: hostname and the network mode
}
