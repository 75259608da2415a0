package engineclient

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/podstate"
	"github.com/podbridge/podbridge/internal/podnet"
)

const (
	// agentName is the same for all nodes, since an engine can be in only one's network.
	agentName = "podbridge-network"
	// These labels of the agent hold clientkit.AgentOwner and clientkit.AgentVersion.
	agentOwner, agentVersion = "podbridge.network.owner", "podbridge.network.version"
	// agentGrace is the time in seconds that an agent has to remove its rules.
	agentGrace = 30

	// unprotectedAPI is that of Engine 28, which drops routed packets unless it is told not to.
	unprotectedAPI = "1.48"
	mtuOption      = "com.docker.network.driver.mtu"
)

// Machines implements backend.Networker. There is one, the engine's.
func (c *Client) Machines(ctx context.Context) ([]backend.Machine, error) {
	switch settings := &c.cfg.Settings; {
	case c.cfg.hyperSh():
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "Hyper.sh has no machines that could join")
	case settings.Network != "" || settings.Routed:
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "the setting network or routed says that pods have a network of their own")
	}
	info, err := c.engine().info(ctx)
	if err != nil || info.ID == "" {
		return nil, cmp.Or(err, error(podbridge.Errorf(podbridge.ErrTransient, "get info: the engine tells no ID")))
	}
	return []backend.Machine{{ID: info.ID, Name: info.Name, Usable: true}}, nil
}

// SetNetwork implements backend.Networker. The agent is a container, and pods join a bridge network.
func (c *Client) SetNetwork(ctx context.Context, n backend.Network) (map[string]error, error) {
	if c.cfg.hyperSh() {
		return nil, nil
	}
	e, problems := c.engine(), map[string]error{}
	defer func() { c.members.Set(n, problems) }()
	if len(n.Members) == 0 {
		return nil, e.leaveNetwork(ctx, n)
	}
	member := n.Members[0]
	err := e.hidingValues(member.Token).runAgent(ctx, n, member)
	if err == nil && member.Ready {
		// Only now is it known that the range overlaps none of the machine's own.
		err = e.makeNetwork(ctx, n, member)
	}
	if err != nil {
		problems[member.ID] = err
	}
	return problems, nil
}

// agent returns the agent's container or nil, and whether it is this node's.
func (e engine) agent(ctx context.Context, n backend.Network) (_ *container.InspectResponse, ours bool, _ error) {
	found, err := e.inspect(ctx, agentName)
	if err != nil {
		return nil, false, clientkit.IgnoreNotFound(err)
	}
	return &found, found.Config.Labels[agentOwner] == clientkit.AgentOwner(e.cfg.Cluster, e.cfg.Node, n), nil
}

func (e engine) runAgent(ctx context.Context, n backend.Network, m backend.Member) error {
	found, ours, err := e.agent(ctx, n)
	switch {
	case err != nil:
		return err
	case found == nil:
	case !ours:
		return podbridge.Errorf(podbridge.ErrInvalid, "the container %s is another node's, and an engine can serve only one", agentName)
	case found.Config.Labels[agentVersion] != clientkit.AgentVersion(n, m):
		if err := e.stop(ctx, found.ID, agentGrace*time.Second); err != nil {
			return err
		}
		if err := e.removeContainer(ctx, found.ID, true); err != nil {
			return err
		}
		found = nil
	}
	if found == nil {
		id, err := e.createOwn(ctx, e.agentContainer(n, m))
		if err != nil {
			return err
		}
		found = &container.InspectResponse{ContainerJSONBase: &container.ContainerJSONBase{ID: id, State: &container.State{}}}
	}
	switch err := e.members.Once("token", found.ID+m.Token, func() error { return e.giveToken(ctx, found.ID, m.Token) }); {
	case err != nil:
		return err
	case found.State.Restarting:
		return fmt.Errorf("the container %s exits with code %d: %s", agentName, found.State.ExitCode, e.lastLine(ctx, found.ID))
	case found.State.Running:
		return nil
	}
	return e.run(ctx, "start the network's agent", starting(agentName))
}

func (e engine) giveToken(ctx context.Context, agent, token string) error {
	var a archive
	name := strings.TrimPrefix(podnet.TokenFile, "/")
	a.add(a.directory(path.Dir(name)))
	a.put(tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o600}, token)
	return e.unpack(ctx, "give the network's agent its token", agent, "/", &a)
}

// checkGuarded returns an error if a sandbox is in the pod network, and no policy would hold for
// it. That is so after a reboot, until the agent has started. Its Peer does not show that.
func (e engine) checkGuarded(ctx context.Context, sandbox *podstate.Container) error {
	if !inPodNetwork(sandbox) {
		return nil
	}
	agent, err := e.inspect(ctx, agentName)
	if err == nil {
		err = e.members.Once("guarded", fmt.Sprint(agent.State.StartedAt, agent.State.Running), func() error { return e.askIfGuarded(ctx, agent.ID) })
	}
	if err != nil {
		return clientkit.Because("NetworkNotReady", podbridge.ErrTransient, "the pod waits for the container %s: %s", agentName, err.Error())
	}
	return nil
}

func (e engine) askIfGuarded(ctx context.Context, agent string) error {
	id, err := e.createExecIn(ctx, agent, container.ExecOptions{Cmd: []string{podnet.Program, podnet.Guarded}, AttachStdout: true, AttachStderr: true})
	if err != nil {
		return err
	}
	var said strings.Builder
	code, err := e.startExec(ctx, id, backend.Streams{Stdout: &said, Stderr: &said})
	if err == nil && code != 0 {
		err = fmt.Errorf("exit code %d: %s", code, strings.TrimSpace(said.String()))
	}
	return err
}

func (e engine) agentContainer(n backend.Network, m backend.Member) *docker.Container {
	env := []string{podnet.MachinesLock + "=" + podnet.MachinesLockPath}
	for name, value := range m.Env {
		env = append(env, name+"="+value)
	}
	slices.Sort(env)
	return &docker.Container{Name: agentName, Create: container.CreateRequest{
		Config: &container.Config{Image: n.Image, Env: env, Labels: map[string]string{
			agentOwner: clientkit.AgentOwner(e.cfg.Cluster, e.cfg.Node, n), agentVersion: clientkit.AgentVersion(n, m),
		}},
		HostConfig: &container.HostConfig{
			Privileged: true, NetworkMode: network.NetworkHost, PidMode: "host",
			Binds:         []string{podnet.ModulesDir + ":" + podnet.ModulesDir + ":ro"},
			RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyAlways},
			LogConfig:     container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "10m", "max-file": "2"}},
		},
	}}
}

// lastLine returns the end of a container's log, or nothing.
func (e engine) lastLine(ctx context.Context, id string) string {
	text, _ := e.shortLog(ctx, id, container.LogsOptions{ShowStderr: true, Tail: "1"})
	return e.clean(strings.TrimSpace(text))
}

func (e engine) makeNetwork(ctx context.Context, n backend.Network, m backend.Member) error {
	found, err := e.podNetwork(ctx)
	switch {
	case err != nil:
		return err
	case found.ID == "":
	case found.Labels[agentOwner] == "":
		return podbridge.Errorf(podbridge.ErrInvalid, "the engine has a network called %s already, which is not the pod network", podnet.Name)
	case len(found.IPAM.Config) > 0 && found.IPAM.Config[0].Subnet == m.Range.String() && found.Options[mtuOption] == strconv.Itoa(n.MTU):
		return nil
	default:
		if err := e.removeNetwork(ctx, found); err != nil {
			return fmt.Errorf("the range or the MTU has changed: %w", err)
		}
	}
	_, err = once(ctx, e, "create network", func(ctx context.Context, api *client.Client) (network.CreateResponse, error) {
		options := map[string]string{
			"com.docker.network.bridge.name": podnet.Bridge, mtuOption: strconv.Itoa(n.MTU),
			// The agent masquerades only what leaves the cluster.
			"com.docker.network.bridge.enable_ip_masquerade": "false",
		}
		if ping, err := api.Ping(ctx); err != nil {
			return network.CreateResponse{}, err
		} else if !versions.LessThan(ping.APIVersion, unprotectedAPI) {
			options["com.docker.network.bridge.gateway_mode_ipv4"] = "nat-unprotected"
		}
		return api.NetworkCreate(ctx, podnet.Name, network.CreateOptions{
			Driver: network.NetworkBridge, Options: options, Labels: map[string]string{agentOwner: clientkit.AgentOwner(e.cfg.Cluster, e.cfg.Node, n)},
			IPAM: &network.IPAM{Config: []network.IPAMConfig{{Subnet: m.Range.String(), Gateway: podnet.Gateway(m.Range).String()}}},
		})
	})
	return err
}

func (e engine) removeNetwork(ctx context.Context, found network.Inspect) error {
	if len(found.Containers) > 0 {
		return fmt.Errorf("the network %s can't be removed until its pods are deleted", podnet.Name)
	}
	return e.remove(ctx, "remove network", func(ctx context.Context, api *client.Client) error { return api.NetworkRemove(ctx, found.ID) })
}

// leaveNetwork stops the agent, which removes its rules. Its container goes last, so that a later
// call finds the work that is left.
func (e engine) leaveNetwork(ctx context.Context, n backend.Network) error {
	agent, ours, err := e.agent(ctx, n)
	if !ours {
		return err
	}
	if err := e.stop(ctx, agent.ID, agentGrace*time.Second); err != nil {
		return err
	}
	found, err := e.podNetwork(ctx)
	if found.Labels[agentOwner] != "" {
		err = e.removeNetwork(ctx, found)
	}
	if err != nil {
		return err
	}
	return e.removeContainer(ctx, agent.ID, true)
}

// podNetwork returns the zero value if the engine has no network of that name.
func (e engine) podNetwork(ctx context.Context) (network.Inspect, error) {
	found, err := call(ctx, e, "inspect network", func(ctx context.Context, api *client.Client) (network.Inspect, error) {
		return api.NetworkInspect(ctx, podnet.Name, network.InspectOptions{})
	})
	return found, clientkit.IgnoreNotFound(err)
}

// joined reports whether new pods go into the pod network.
func (c *Client) joined() bool { return len(c.members.All()) > 0 }

func inPodNetwork(sandbox *podstate.Container) bool {
	return sandbox != nil && sandbox.HostConfig != nil && sandbox.HostConfig.NetworkMode == podnet.Name
}
