// Command parts is a kubelet that calls nodeutil.NewNode itself, and runs its pods on a
// Docker engine.
package main

import (
	"context"
	"log"
	"net/netip"
	"os"
	"os/signal"
	"syscall"

	"github.com/virtual-kubelet/virtual-kubelet/node/nodeutil"
	"golang.org/x/sync/errgroup"

	"github.com/podbridge/podbridge/docker/dockerclient"
	"github.com/podbridge/podbridge/host"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	group, ctx := errgroup.WithContext(signalled)
	cfg := must(dockerclient.ConfigFromEnv(os.Getenv))
	cfg.Node = os.Getenv("NODE_NAME")
	docker := must(dockerclient.New(cfg))
	listen := must(netip.ParseAddrPort(os.Getenv("LISTEN")))

	p := must(host.NewProvider(ctx, docker, must(host.NewClient()), host.Config{Listen: listen}))
	node := must(nodeutil.NewNode(cfg.Node, p.Provide, p.NodeOpt()))
	group.Go(func() error { return p.Run(ctx) })
	group.Go(func() error { return node.Run(ctx) })
	return group.Wait()
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
