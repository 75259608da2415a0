// Command kubelet is a complete virtual kubelet on podbridge, written to be copied.
//
//	go run . --backend nomad --node NAME [--nomad-driver raw_exec]
//
// It reads KUBECONFIG and the back end's usual variables. docs/embedding.md explains it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/virtual-kubelet/virtual-kubelet/log"
	"github.com/virtual-kubelet/virtual-kubelet/log/klogv2"
	"golang.org/x/sync/errgroup"
)

func main() {
	o, err := parseOptions(os.Args[1:], os.Stdout)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "kubelet:", err)
		os.Exit(2)
	}
	log.L = klogv2.New(nil)
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "kubelet:", err)
		os.Exit(1)
	}
}

// run serves until a signal comes. Pods keep running, for the next run to adopt.
func run(o *options) error {
	signalled, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	group, ctx := errgroup.WithContext(signalled)
	group.Go(func() error { return start(ctx, group, o) })
	if err := group.Wait(); signalled.Err() == nil {
		return err
	}
	return nil
}

// start sets the parts going in group, and returns when they are ready.
func start(ctx context.Context, group *errgroup.Group, o *options) error {
	c, err := connect(ctx, o)
	if err != nil {
		return err
	}
	p, err := newProvider(ctx, group, o, c)
	if err != nil {
		return err
	}
	if o.broker {
		err = startBroker(ctx, group, o, c, p)
	} else {
		err = startKubelet(ctx, group, o, c, p)
	}
	if err == nil {
		slog.Info("ready", "node", o.node, "backend", o.backend, "listen", o.listen)
	}
	return err
}
