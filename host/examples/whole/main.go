// Command whole is a complete virtual kubelet for a Docker engine, in one call.
package main

import (
	"context"
	"log"
	"net/netip"
	"os"
	"os/signal"
	"syscall"

	"github.com/podbridge/podbridge/docker/dockerclient"
	"github.com/podbridge/podbridge/host"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cfg := must(dockerclient.ConfigFromEnv(os.Getenv))
	cfg.Node = os.Getenv("NODE_NAME")
	docker := must(dockerclient.New(cfg))
	listen := must(netip.ParseAddrPort(os.Getenv("LISTEN")))
	if err := host.Run(ctx, docker, must(host.NewClient()), host.Config{Listen: listen}); err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
