package engineclient

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/client"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/internal/clientkit"
	"github.com/podbridge/podbridge/internal/engine/layout"
	"github.com/podbridge/podbridge/internal/httpx"
	"github.com/podbridge/podbridge/internal/retry"
)

const (
	// machineAge is how long the facts about the engine's machine are remembered. They take
	// seconds to learn, and a host asks often.
	machineAge = 5 * time.Minute
	// surveyTime bounds a survey, and surveyPause is the time after one that failed.
	surveyTime, surveyPause = 2 * time.Minute, 30 * time.Second
)

// A machine is what is known of the engine's. It never changes.
type machine struct {
	cores, memory                     int64
	appArmor, limitsCPU, limitsMemory bool
	asked                             time.Time

	// The API tells neither of these, so they come from a survey. They are empty until one has worked.
	ip       string
	disk     backend.DiskSpace
	surveyed time.Time
}

// Capacity returns the engine's cores, memory and disk, and room for 110 pods. Hyper.sh
// gets 20 cores, 100Gi and 20 pods. The setting Capacity replaces any of these.
func (c *Client) Capacity(ctx context.Context) (v1.ResourceList, error) {
	if c.cfg.hyperSh() {
		return c.capacityOf(&machine{cores: 20, memory: 100 << 30}, 20), nil
	}
	e := c.engine()
	// An engine that is away is an error, whatever is remembered.
	if err := retry.Run(ctx, c.cfg.Retry, e.ping); err != nil {
		return nil, err
	}
	m, err := e.measure(ctx, true)
	if err != nil {
		return nil, err
	}
	return c.capacityOf(m, 110), nil
}

// MachineCapacities implements backend.MachineReader. What the setting Capacity names is all for pods.
func (c *Client) MachineCapacities(ctx context.Context) ([]backend.MachineCapacity, error) {
	if c.cfg.hyperSh() {
		return nil, podbridge.Errorf(podbridge.ErrUnsupported, "Hyper.sh gives each pod a machine of its own")
	}
	m, err := c.machine.Load(), error(nil)
	if m == nil {
		m, err = c.engine().measure(ctx, true)
	}
	if err != nil {
		return nil, err
	}
	return []backend.MachineCapacity{{Capacity: c.capacityOf(m, 110), Reserved: slices.Collect(maps.Keys(c.cfg.Capacity))}}, nil
}

func (c *Client) capacityOf(m *machine, pods int64) v1.ResourceList {
	capacity := v1.ResourceList{
		v1.ResourceCPU:    *resource.NewQuantity(m.cores, resource.DecimalSI),
		v1.ResourceMemory: *resource.NewQuantity(m.memory, resource.BinarySI),
		v1.ResourcePods:   *resource.NewQuantity(pods, resource.DecimalSI),
	}
	if m.disk.Capacity > 0 {
		capacity[v1.ResourceEphemeralStorage] = *resource.NewQuantity(m.disk.Capacity, resource.BinarySI)
	}
	maps.Copy(capacity, c.cfg.Capacity.DeepCopy())
	return capacity
}

// measure returns the machine. It waits only for what has never been asked for. With refresh it
// also has old facts renewed, and settles for the engine's info if the survey outlasts the context.
func (e engine) measure(ctx context.Context, refresh bool) (*machine, error) {
	if err := e.transport.refusePodman(); err != nil {
		return nil, err
	}
	m := e.machine.Load()
	known := m != nil && (!m.surveyed.IsZero() || !e.canSurvey(ctx))
	if known && (!refresh || time.Since(m.asked) < machineAge && !e.surveyDue(ctx, m)) {
		return m, nil
	}
	// On a busy engine this takes longer than a caller may wait, so it goes on without the caller.
	done := e.measuring.DoChan("", func() (any, error) { return nil, e.remeasure(context.WithoutCancel(ctx)) })
	if known {
		return m, nil
	}
	select {
	case result := <-done:
		return e.machine.Load(), result.Err
	case <-ctx.Done():
		if m := e.machine.Load(); m != nil && refresh {
			return m, nil
		}
		return nil, httpx.TransportError("measure the machine", ctx.Err())
	}
}

func (e engine) canSurvey(ctx context.Context) bool {
	return e.cfg.Settings.HasBusyBox() && backend.CheckLease(ctx) == nil
}

func (e engine) surveyDue(ctx context.Context, m *machine) bool {
	age := time.Since(m.surveyed)
	return e.canSurvey(ctx) && (age > machineAge || m.disk.Capacity == 0 && age > surveyPause)
}

func (e engine) remeasure(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, surveyTime)
	defer cancel()
	e.stopMeasuring.Store(&cancel)
	m := ptr.Deref(e.machine.Load(), machine{})
	if err := e.readInfo(ctx, &m); err != nil {
		return err
	}
	e.machine.Store(ptr.To(m))
	if !e.surveyDue(ctx, &m) {
		return nil
	}
	// Pods can run without what a survey tells, so its failure only leaves that as it was.
	if text, err := e.survey(ctx); err == nil {
		disk, address, _ := strings.Cut(text, "\n")
		m.disk = parseDiskSpace(disk)
		if prefix, err := netip.ParsePrefix(strings.TrimSpace(address)); err == nil {
			m.ip = prefix.Addr().String()
		}
	} else if errors.Is(ctx.Err(), context.Canceled) {
		return errClosed
	}
	m.surveyed = time.Now()
	if old := e.machine.Swap(&m); old.ip != m.ip {
		e.memory.allChanged()
	}
	return nil
}

func (e engine) readInfo(ctx context.Context, m *machine) error {
	info, err := e.info(ctx)
	m.cores, m.memory, m.limitsCPU, m.limitsMemory, m.asked = int64(info.NCPU), info.MemTotal, info.CPUCfsQuota, info.MemoryLimit, time.Now()
	m.appArmor = slices.ContainsFunc(info.SecurityOptions, func(option string) bool { return strings.HasPrefix(option, "name=apparmor") })
	return err
}

func (e engine) info(ctx context.Context) (system.Info, error) {
	info, err := call(ctx, e, "get info", func(ctx context.Context, api *client.Client) (system.Info, error) {
		info, err := api.Info(ctx)
		if err == nil && info.NCPU == 0 {
			err = errMalformed
		}
		return info, err
	})
	return info, misplaced(err)
}

// addressScript prints the address that a kubelet would choose: the first of the interface with the default route.
const addressScript = `dev=$(ip route | sed -n 's/^default.* dev \([^ ]*\).*/\1/p' | head -n 1)
ip -o addr show ${dev:+dev "$dev"} scope global | awk '{ print $4; exit }'`

// survey runs diskScript and addressScript in a container without privileges on the machine's network.
func (e engine) survey(ctx context.Context) (string, error) {
	_, owner := podbridge.OwnerLabel(e.cfg.Cluster, e.cfg.Node)
	// The name is fixed, so a container that a crash has left is used again, and then removed.
	id, err := e.createOwn(ctx, &docker.Container{Name: "podbridge-survey-" + owner, Create: container.CreateRequest{
		Config: &container.Config{
			Image: cmp.Or(e.cfg.Settings.SandboxImage, layout.BusyBox), User: "65535:65535",
			Entrypoint: []string{"sh", "-c", diskScript + "\n" + addressScript, "podbridge-survey"},
		},
		HostConfig: &container.HostConfig{NetworkMode: network.NetworkHost, CapDrop: []string{"ALL"}, LogConfig: container.LogConfig{Type: "json-file"}},
	}})
	if err != nil {
		return "", err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
		defer cancel()
		_, _ = once(ctx, e, "remove container", noResult(func(ctx context.Context, api *client.Client) error {
			return api.ContainerRemove(ctx, id, container.RemoveOptions{Force: true})
		}))
	}()
	if _, err := once(ctx, e, "survey the machine", noResult(starting(id))); err != nil {
		return "", err
	}
	return e.shortLog(ctx, id, container.LogsOptions{ShowStdout: true, Follow: true})
}

// hostIP returns the address of the engine's machine. Without a survey it is the one at which
// the engine is reached, or else the fallback.
func (c *Client) hostIP(fallback string) string {
	if m := c.machine.Load(); m != nil && m.ip != "" {
		return m.ip
	}
	if ip, err := netip.ParseAddr(c.endpoint.url.Hostname()); err == nil && ip.IsGlobalUnicast() && fallback == "" {
		return ip.String()
	}
	return fallback
}

// admit adds the findings that depend on the machine, and refuses a pod that a kubelet there would.
func (m *machine) admit(request *docker.Request, findings []podbridge.Finding) ([]podbridge.Finding, error) {
	unlimited := false
	for _, c := range request.Containers {
		host := c.Create.HostConfig
		confined := func(option string) bool {
			return strings.HasPrefix(option, "apparmor=") && option != "apparmor=unconfined"
		}
		if !m.appArmor && slices.ContainsFunc(host.SecurityOpt, confined) {
			return findings, clientkit.Because("AppArmor", podbridge.ErrRefused, "Cannot enforce AppArmor: container %q asks for a profile, and AppArmor is not enabled on the engine's machine", c.Create.Labels[layout.Container])
		}
		unlimited = unlimited || host.Memory > 0 && !m.limitsMemory || host.CPUQuota > 0 && !m.limitsCPU
	}
	if unlimited {
		findings = append(findings, podbridge.Finding{
			Field: "spec.containers", Code: podbridge.CodeDiffers, Severity: podbridge.Approximated, Scope: podbridge.ScopeNode,
			Message: "The engine's kernel can't enforce a CPU or memory limit of this pod, so the engine discards it. The operator can see what its machine lacks in docker info.",
		})
	}
	return findings, nil
}
