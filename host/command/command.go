// Package command is podbridge-kubelet: package host, with flags and all back ends. It
// links every back end's SDK.
package command

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/podbridge/podbridge/host"
	"github.com/podbridge/podbridge/web"
)

// Main runs the command under the given name, with the process's arguments and variables,
// until SIGINT or SIGTERM. It exits with 2 for a wrong flag, and with 1 for any other failure.
func Main(name string) {
	exit := func(code int, err error) {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(code)
	}
	o, err := parseOptions(name, os.Args[1:], os.Stdout)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		exit(2, err)
	}
	if err := run(o); err != nil {
		exit(1, err)
	}
}

func run(o *options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	client, err := host.NewClient()
	if err != nil {
		return err
	}
	if o.backend == "web" {
		broker, err := newWebClient()
		if err != nil {
			return err
		}
		return host.RunWeb(ctx, broker, client, o.host)
	}
	b, err := newBackend(o)
	if err != nil {
		return err
	}
	if !o.broker {
		return host.Run(ctx, b, client, o.host)
	}
	token := strings.TrimSpace(os.Getenv("WEB_ENDPOINT_TOKEN"))
	if token == "" {
		return errors.New("--broker needs WEB_ENDPOINT_TOKEN, the token that its callers must send")
	}
	return host.RunBroker(ctx, b, client, o.host, token)
}

func newWebClient() (*web.Client, error) {
	cfg, err := web.ConfigFromEnv(os.Getenv)
	if err != nil {
		return nil, err
	}
	return web.New(cfg)
}
