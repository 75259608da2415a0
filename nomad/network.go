package nomad

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podnet"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

const (
	// machineIP is the attribute that holds the address of a Nomad machine.
	machineIP = "attr.unique.network.ip-address"
	// ownRegistry keeps services in Nomad, so that no Consul is needed.
	ownRegistry = "nomad"
	// networkJoined is the mode of a pod in the pod network.
	networkJoined = "cni/" + podnet.Name
)

func (x *translator) groupNetwork() {
	switch {
	case x.p.HostNetwork.Take(x.t):
		x.network = networkHost
	case x.cfg.Network == networkHost, x.cfg.Network == "" && !x.docker():
		x.network = networkHost
		x.t.Approximate(plan.At("spec.hostNetwork").NodeScope(), podbridge.CodeDiffers,
			"Pods share the network of their Nomad machine: they have its IP, and two of them can't listen on one port there.")
	case x.cfg.Network != "" || len(x.all) > 1 || x.helperDials() || needsGroupNetwork(x.all[0]):
		x.network = cmp.Or(x.cfg.Network, networkBridge)
	}
	x.noteNetworkNeeds()
	network := &api.NetworkResource{Mode: cmp.Or(x.network, networkHost), ReservedPorts: x.hostPorts()}
	x.group.Networks = []*api.NetworkResource{network}
	if name := x.p.Hostname; x.docker() && x.isolated() && !strings.Contains(name.Value, "${") {
		network.Hostname = name.Take(x.t)
	}
	network.DNS = x.groupDNS()
}

// noteNetworkNeeds tells what a bridge needs of the machines and of the cluster.
func (x *translator) noteNetworkNeeds() {
	field := plan.At("spec.hostNetwork").NodeScope()
	if x.network == networkBridge && x.cfg.Network == "" {
		x.t.Approximate(field, podbridge.CodeUnconfirmed,
			"A pod with several containers, a network probe or its IP in env gets Nomad's bridge, and is Unschedulable unless the machines have the CNI plugins.")
	}
	if x.network == "" {
		x.t.Approximate(x.p.RestartPolicy.Field.NodeScope(), podbridge.CodeDiffers,
			"In Docker's own network, a pod has no podIP until its container has started, and may get another at each restart.")
	}
	if (x.network == "" || x.network == networkBridge) && !x.cfg.RouteToPods {
		x.t.Approximate(field, podbridge.CodeDiffers,
			"A pod's IP is on a bridge of its Nomad machine, so no Service sends requests to it. The operator can install the pod network, or set network to a CNI network that the cluster reaches.")
	}
}

// isolated reports whether the group has a network namespace of its own.
func (x *translator) isolated() bool { return x.network != "" && x.network != networkHost }

// needsGroupNetwork reports whether Nomad must know a container's address before it
// starts.
func needsGroupNetwork(c *plan.Container) bool {
	return slices.ContainsFunc(c.Env, func(e plan.EnvVar) bool {
		return e.Value.Deferred() != nil && slices.ContainsFunc(e.Value.Pieces(), isPodIP)
	})
}

func isPodIP(piece plan.Piece) bool { return strings.HasPrefix(piece.FieldPath, "status.podIP") }

func (x *translator) hostPorts() []api.Port {
	var ports []api.Port
	var targets map[int32]int32
	for _, c := range x.all {
		for _, port := range c.Ports {
			host := port.HostPort
			if x.p.HostNetwork.Value {
				// Reserving it keeps the pod off a machine where the port is in use.
				host = plan.Part[int32]{Field: port.Field, Value: port.Port}
			}
			target, taken := targets[host.Value]
			switch {
			case !host.Set():
				continue
			case x.network == networkHost && host.Value != port.Port:
				x.t.Drop(host.Field, podbridge.CodeUnsupported, "In the Nomad machine's network a port can't be mapped to another. Reach it under its containerPort.")
				continue
			case x.network == networkHost:
				x.t.Done(host.Field)
			case x.network == networkJoined:
				// The pod network's agent publishes the port. Nomad could reserve it only as a whole.
				x.t.Done(host.Field)
				if port.HostIP.Set() {
					x.t.Approximate(port.HostIP.Field, podbridge.CodeDiffers, "Nomad does not reserve the port, so another of its jobs may be given the same.")
					continue
				}
			case port.Protocol == v1.ProtocolSCTP, taken && target != port.Port:
				x.t.Drop(host.Field, podbridge.CodeUnsupported, "Nomad publishes a host port for TCP and UDP, to one container port. Reach this one at the pod's IP.")
				continue
			default:
				x.t.Approximate(host.Field, podbridge.CodeDiffers, "The port is published for both TCP and UDP, on the Nomad machine that runs the pod.")
			}
			if targets == nil {
				targets = map[int32]int32{}
			}
			targets[host.Value] = port.Port
			if !taken {
				ports = append(ports, api.Port{Label: "port" + strconv.Itoa(int(host.Value)), Value: int(host.Value), To: int(port.Port)})
			}
		}
	}
	return ports
}

func (k *task) dockerNetwork() {
	p := k.p
	k.hosts()
	k.resolvConf()
	if k.isolated() {
		return
	}
	if p.Hostname.Set() {
		k.Config["hostname"] = k.hcl(p.Hostname.Field, p.Hostname.Take(k.t))
	}
	if k.network == networkHost {
		k.Config["network_mode"] = networkHost
		return
	}
	var labels []string
	for _, port := range k.group.Networks[0].ReservedPorts {
		labels = append(labels, port.Label)
	}
	k.setList("ports", labels)
	k.setList("dns_servers", k.hclList(p.DNS.Servers.Field, p.DNS.Servers.Take(k.t)))
	k.setList("dns_search_domains", k.hclList(p.DNS.Searches.Field, p.DNS.Searches.Take(k.t)))
	k.setList("dns_options", k.hclList(p.DNS.Options.Field, p.DNS.Options.Take(k.t)))
}

func (k *task) setList(key string, list []string) {
	if len(list) > 0 {
		k.Config[key] = list
	}
}

// registerAddress has Nomad register the pod's IP under a service that all of the node's
// pods share, since no other list of Nomad's gives it.
func (x *translator) registerAddress() {
	name := x.jobID[:podjob.PrefixLength]
	if x.network == "" {
		x.group.Tasks[0].Services = []*api.Service{{Name: name, Provider: ownRegistry, AddressMode: "driver"}}
		return
	}
	x.group.Services = append(x.group.Services, x.groupService(name))
	if x.looksUpIP {
		// A template that watched the shared service would wake for every other pod.
		x.group.Services = append(x.group.Services, x.groupService(x.jobID))
	}
}

// lookUpIP returns template text that sets $ip. Until the address is registered, it waits for
// the task's ticket.
func (k *task) lookUpIP() string {
	k.looksUpIP = true
	return `{{ $ip := "" }}{{ range nomadService "` + k.jobID + `" }}{{ if eq .AllocID (env "NOMAD_ALLOC_ID") }}{{ $ip = .Address }}{{ end }}{{ end }}` +
		`{{ if not $ip }}{{ with nomadVar "` + podjob.TicketPath(k.jobID, k.Name) + `" }}{{ $ip = .` + podjob.AddressItem + `.Value }}{{ end }}{{ end }}`
}

func (x *translator) groupService(name string) *api.Service {
	if x.isolated() {
		return &api.Service{Name: name, Provider: ownRegistry, AddressMode: "alloc"}
	}
	return &api.Service{Name: name, Provider: ownRegistry, Address: "${" + machineIP + "}"}
}
