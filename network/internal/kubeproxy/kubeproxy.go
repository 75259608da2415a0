//go:build linux

// Package kubeproxy runs Kubernetes' kube-proxy for a machine's pods.
package kubeproxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/google/nftables"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/podbridge/podbridge/network/internal/agent"
	"github.com/podbridge/podbridge/network/internal/firewall"
)

// table is where kube-proxy keeps all its rules, in nftables mode.
const table = "kube-proxy"

// Proxy is an agent.Part.
type Proxy struct {
	Config *agent.Config

	mu sync.Mutex
	// lastLine is the end of kube-proxy's log, and failure says why it last ended.
	lastLine string
	failure  error
}

// Run starts kube-proxy again whenever it ends. It does so by design when its node's address changes.
func (p *Proxy) Run(ctx context.Context, _ agent.Cluster) error {
	dir, err := os.MkdirTemp("", "kube-proxy")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	kubeconfig, cfg := filepath.Join(dir, "kubeconfig"), p.Config
	if err := clientcmd.WriteToFile(api.Config{
		Clusters:  map[string]*api.Cluster{"only": {Server: cfg.API.Host, CertificateAuthorityData: cfg.API.CAData}},
		AuthInfos: map[string]*api.AuthInfo{"only": {TokenFile: cfg.API.BearerTokenFile}},
		Contexts:  map[string]*api.Context{"only": {Cluster: "only", AuthInfo: "only"}}, CurrentContext: "only",
	}, kubeconfig); err != nil {
		return err
	}
	// The kernel ends kube-proxy when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for {
		cmd := exec.CommandContext(ctx, "kube-proxy", "--kubeconfig="+kubeconfig, "--proxy-mode=nftables", "--hostname-override="+cfg.Node,
			"--cluster-cidr="+cfg.Range.String(), "--nodeport-addresses=0.0.0.0/0",
			// The machine's connection tracking is its operator's to tune.
			"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0")
		cmd.Stderr, cmd.WaitDelay, cmd.SysProcAttr = p, time.Second, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		err := cmd.Run()
		p.mu.Lock()
		p.failure = errors.Join(err, errors.New(p.lastLine))
		p.mu.Unlock()
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(5 * time.Second):
			slog.Warn("kube-proxy has ended, and is started again", "error", err)
		}
	}
}

// Write passes kube-proxy's log on.
func (p *Proxy) Write(text []byte) (int, error) {
	lines := strings.TrimSpace(string(text))
	p.mu.Lock()
	p.lastLine = lines[strings.LastIndexByte(lines, '\n')+1:]
	p.mu.Unlock()
	return os.Stderr.Write(text)
}

// Check returns an error until kube-proxy has written its rules.
func (p *Proxy) Check() error {
	if firewall.HasTable(nftables.TableFamilyIPv4, table) {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failure != nil {
		return fmt.Errorf("kube-proxy has failed: %w", p.failure)
	}
	return errors.New("kube-proxy has not written its rules yet")
}

// Remove deletes kube-proxy's rules.
func (*Proxy) Remove() error {
	return errors.Join(firewall.DeleteTable(nftables.TableFamilyIPv4, table), firewall.DeleteTable(nftables.TableFamilyIPv6, table))
}
