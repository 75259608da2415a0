//go:build linux

// Command podbridge-network is the agent of the pod network. docs/network.md describes it.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/network/internal/agent"
	"github.com/podbridge/podbridge/network/internal/cni"
	"github.com/podbridge/podbridge/network/internal/firewall"
	"github.com/podbridge/podbridge/network/internal/kubeproxy"
	"github.com/podbridge/podbridge/network/internal/policy"
)

func main() {
	root := &cobra.Command{
		Use:   podnet.Program,
		Short: "Joins this machine to the pod network",
		Long:  "Joins this machine to the pod network. deploy/network.yaml and the virtual kubelet start it, and set its variables.",
		Args:  cobra.NoArgs, SilenceUsage: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(cmd *cobra.Command, _ []string) error { return run(cmd.Context()) },
	}
	root.AddCommand(append(kubeletsCommands(), removeCommand())...)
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
	return agent.Run(ctx, cfg, parts(&cfg, cfg.OnMachine(), os.Getenv(podnet.EnvNomad) != "")...)
}

func parts(cfg *agent.Config, onMachine, onNomad bool) []agent.Part {
	parts := []agent.Part{agent.KubeletPorts(cfg)}
	if onMachine {
		parts = append(parts, agent.Bridge{}, agent.NewEcho(cfg), &policy.Enforcer{Config: cfg}, &kubeproxy.Proxy{Config: cfg})
	}
	if onNomad {
		parts = append(parts, agent.HostPorts(cfg), &cni.List{Config: cfg})
	}
	return parts
}

// kubeletsCommands are those that the kubelet runs beside an agent.
func kubeletsCommands() []*cobra.Command {
	return []*cobra.Command{
		{Use: podnet.SetToken, Hidden: true, RunE: func(*cobra.Command, []string) error { return agent.SetToken(podnet.TokenFile, os.Stdin) }},
		{Use: podnet.Guarded, Hidden: true, RunE: func(*cobra.Command, []string) error {
			if !firewall.Holds() {
				return errors.New("the agent has not written its rules yet")
			}
			return nil
		}},
	}
}

func removeCommand() *cobra.Command {
	var machine bool
	var cfg agent.Config
	remove := &cobra.Command{
		Use:   "remove",
		Short: "Removes the devices and rules of an agent that was not running when the network was removed",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return agent.Remove(parts(&cfg, machine, cfg.CNIConfigDir != "")...)
		},
	}
	remove.Flags().BoolVar(&machine, "machine", false, "this is a back end's machine, so remove kube-proxy's rules too")
	remove.Flags().StringVar(&cfg.CNIConfigDir, "cni-config-dir", "", "remove Nomad's CNI list from this directory, and its bridge")
	return remove
}
