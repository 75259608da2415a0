//go:build linux

// Command podbridge-network is the agent of the pod network. docs/network.md describes it.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/network/internal/agent"
	"github.com/podbridge/podbridge/network/internal/cni"
	"github.com/podbridge/podbridge/network/internal/kubeproxy"
	"github.com/podbridge/podbridge/network/internal/policy"
)

func main() {
	root := &cobra.Command{
		Use:   "podbridge-network",
		Short: "Joins this machine to the pod network",
		Long:  "Joins this machine to the pod network. deploy/network.yaml and the virtual kubelet start it, and set its variables.",
		Args:  cobra.NoArgs, SilenceUsage: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(cmd *cobra.Command, _ []string) error { return run(cmd.Context()) },
	}
	root.AddCommand(removeCommand())
	if root.Execute() != nil {
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	cfg, err := agent.ConfigFromEnv(os.Getenv)
	if err != nil {
		return err
	}
	var parts []agent.Part
	if cfg.OnMachine() {
		parts = append(parts, agent.Bridge{}, agent.NewEcho(&cfg), &policy.Enforcer{Config: &cfg}, &kubeproxy.Proxy{Config: &cfg})
	}
	if os.Getenv(podnet.EnvNomad) != "" {
		parts = append(parts, &cni.List{Config: &cfg})
	}
	return agent.Run(ctx, cfg, parts...)
}

func removeCommand() *cobra.Command {
	var machine bool
	var cfg agent.Config
	remove := &cobra.Command{
		Use:   "remove",
		Short: "Removes the devices and rules of an agent that was not running when the network was removed",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			var parts []agent.Part
			if machine {
				parts = append(parts, &policy.Enforcer{}, &kubeproxy.Proxy{})
			}
			if cfg.CNIConfigDir != "" {
				parts = append(parts, &cni.List{Config: &cfg})
			}
			return agent.Remove(parts...)
		},
	}
	remove.Flags().BoolVar(&machine, "machine", false, "this is a back end's machine, so remove kube-proxy's rules too")
	remove.Flags().StringVar(&cfg.CNIConfigDir, "cni-config-dir", "", "remove Nomad's CNI list from this directory, and its bridge")
	return remove
}
