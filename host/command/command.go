// Package command is podbridge-kubelet: package host, with flags and all back ends. It
// links every back end's SDK.
package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"

	"github.com/podbridge/podbridge/host"
	"github.com/podbridge/podbridge/web"
)

// Main runs the command under the given name, with the process's arguments and variables,
// until SIGINT or SIGTERM. It exits with 2 for a wrong flag, and with 1 for any other failure.
func Main(name string) {
	code := 2
	err := newCommand(name, func(o *options) error {
		code = 1
		return run(o)
	}).Execute()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(code)
	}
}

// newCommand returns a command that calls run once the flags have been checked.
func newCommand(name string, run func(*options) error) *cobra.Command {
	o := newOptions()
	cmd := &cobra.Command{
		Use:   name + " --backend BACKEND --node NAME",
		Short: "Join a cluster as a node, and run that node's pods on a back end",
		Long: "Join a cluster as a node, and run that node's pods on a back end.\n\n" +
			"It reads KUBECONFIG and the back end's usual variables. For shell completion, see \"" + name + " completion --help\".",
		Version:           version(),
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		SilenceErrors:     true,
		SilenceUsage:      true,
		RunE: func(*cobra.Command, []string) error {
			if err := o.complete(); err != nil {
				return err
			}
			return run(o)
		},
	}
	o.addFlags(cmd)
	return cmd
}

// version is that of the module which was built, as the go command stamps it.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func run(o *options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	client, err := newClient(o)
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

func newClient(o *options) (kubernetes.Interface, error) {
	if o.asNode {
		return host.NewNodeClient(o.node)
	}
	return host.NewClient()
}

func newWebClient() (*web.Client, error) {
	cfg, err := web.ConfigFromEnv(os.Getenv)
	if err != nil {
		return nil, err
	}
	return web.New(cfg)
}
