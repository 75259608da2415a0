//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/stdcopy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/test/rig/lab"
)

const (
	launcherImage = "registry.lab/podbridge-launcher:1"
	rootImage     = "registry.lab/launched-reporter:root"
	userImage     = "registry.lab/launched-reporter:nonroot"
)

var reporterImages = map[string]plan.ImageFacts{
	rootImage: {Entrypoint: []string{"/reporter"}, Cmd: []string{"default-arg"}},
	userImage: {Entrypoint: []string{"/reporter"}, Cmd: []string{"default-arg"}, User: "1234"},
}

// The lab's Docker plays ECI: it runs a request's containers with no more than ECI's API can ask
// for. Each must then be confined as it was on a real kubelet, or have a finding that says how not.
func TestLabConfinesAsAKubeletDoes(t *testing.T) {
	l := lab.Require(t)
	l.PushImage(t, launcherImage, lab.Image{Layers: []string{build(t, "launcher", ".")}, Entrypoint: []string{"/launcher"}})
	reporter := build(t, "reporter", "../../test/rig/differential/reporter")
	for name, facts := range reporterImages {
		l.PushImage(t, name, lab.Image{Layers: []string{reporter}, User: facts.User, Entrypoint: facts.Entrypoint, Cmd: facts.Cmd})
	}
	docker, err := client.NewClientWithOpts(client.WithHost(l.DockerHost), client.WithAPIVersionNegotiation())
	require.NoError(t, err)
	t.Cleanup(func() { docker.Close() })
	e := engine{docker, lab.NodeName("launcher")}
	t.Cleanup(func() { assert.NoError(t, docker.VolumeRemove(context.Background(), e.volume, true)) })

	compared := 0
	for _, recording := range conformance.Recordings() {
		// Between them these have root and other users, with each setting alone and all together.
		if !slices.Contains([]string{"capabilities", "hardened", "random-02", "random-03", "random-09"}, recording.Name) {
			continue
		}
		for _, c := range recording.Pod.Spec.Containers {
			group, findings := translateAlone(t, recording.Pod, c)
			if compared++; compared == 1 {
				e.output(t, e.start(t, group.InitContainer[0]))
			}
			t.Run(recording.Name+"/"+c.Name, func(t *testing.T) { e.compare(t, group.Container[0], recording.Containers[c.Name], findings) })
		}
	}
	assert.Equal(t, 7, compared)
}

// build returns a folder with one static program in it.
func build(t *testing.T, name, pkg string) string {
	dir := t.TempDir()
	cmd := exec.Command("go", "build", "-race=false", "-buildvcs=false", "-ldflags=-s -w", "-o", filepath.Join(dir, name), pkg)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return dir
}

// translateAlone translates a pod that has only one container's security settings, and a probe
// that reports as the container does.
func translateAlone(t *testing.T, recorded *v1.Pod, c v1.Container) (eci.GroupSpec, string) {
	image, all := rootImage, ptr.Deref(recorded.Spec.SecurityContext, v1.PodSecurityContext{})
	if strings.HasSuffix(c.Image, ":nonroot") {
		image = userImage
	}
	pod := &v1.Pod{Spec: v1.PodSpec{
		SecurityContext: &v1.PodSecurityContext{RunAsUser: all.RunAsUser, SeccompProfile: all.SeccompProfile},
		Containers: []v1.Container{{
			Name: c.Name, Image: image, SecurityContext: c.SecurityContext,
			LivenessProbe: &v1.Probe{ProbeHandler: v1.ProbeHandler{Exec: &v1.ExecAction{Command: []string{"/reporter"}}}},
		}},
	}}
	req, findings, err := plan.Translate(pod, plan.Options{Sources: plan.Sources{Images: reporterImages}}, eci.Config{LauncherImage: launcherImage}, eci.Translate)
	require.NoError(t, err)
	return req.Spec(), fmt.Sprint(slices.DeleteFunc(findings, func(f podbridge.Finding) bool { return f.Scope != podbridge.ScopePod }))
}

// An engine runs containers that share the launcher's volume.
type engine struct {
	*client.Client
	volume string
}

func (e engine) compare(t *testing.T, spec eci.ContainerSpec, want conformance.View, findings string) {
	id := e.start(t, spec)
	probing, err := e.ContainerExecCreate(t.Context(), id, container.ExecOptions{
		Cmd: spec.LivenessProbe.Exec.Command, Env: []string{"REPORTER_EXIT=0"}, AttachStdout: true, AttachStderr: true,
	})
	require.NoError(t, err)
	stream, err := e.ContainerExecAttach(t.Context(), probing.ID, container.ExecAttachOptions{})
	require.NoError(t, err)
	defer stream.Close()
	var probed bytes.Buffer
	_, err = stdcopy.StdCopy(&probed, &probed, stream.Reader)
	require.NoError(t, err)
	require.NoError(t, e.ContainerStop(t.Context(), id, container.StopOptions{}))

	var process, probe conformance.View
	output := e.output(t, id)
	require.NoError(t, json.Unmarshal(output, &process), "%s", output)
	require.NoError(t, json.Unmarshal(probed.Bytes(), &probe), probed.String())
	assert.Equal(t, process.Confinement, probe.Confinement, "a probe is confined as its container is")
	assert.Equal(t, []any{want.Argv, want.UID, true}, []any{process.Argv, process.UID, process.FirstProcess})
	assert.NotContains(t, fmt.Sprint(process.Env), "PODBRIDGE")
	for name, value := range want.Confinement {
		switch got := process.Confinement[name]; {
		case got == value:
		case name == "CapBnd" && want.UID != 0:
			assert.Contains(t, findings, "bounding set")
			assert.Equal(t, "1", process.Confinement["NoNewPrivs"], "that is what makes the bounding set harmless")
		case name == "NoNewPrivs" && got == "1":
			assert.Contains(t, findings, "gets no-new-privileges")
		default:
			assert.Equal(t, value, got, name)
		}
	}
}

func (e engine) start(t *testing.T, spec eci.ContainerSpec) string {
	config := &container.Config{Image: spec.Image, Entrypoint: spec.Command, Cmd: spec.Arg}
	for _, v := range spec.EnvironmentVar {
		config.Env = append(config.Env, v.Key+"="+v.Value)
	}
	if user := spec.SecurityContext.RunAsUser; user != nil {
		config.User = fmt.Sprint(*user)
	}
	mount := spec.VolumeMount[0]
	host := &container.HostConfig{
		NetworkMode: "none", SecurityOpt: []string{"seccomp=unconfined"},
		CapAdd: spec.SecurityContext.Capability.Add, ReadonlyRootfs: spec.SecurityContext.ReadOnlyRootFilesystem,
		Binds: []string{e.volume + ":" + mount.MountPath + map[bool]string{true: ":ro"}[mount.ReadOnly]},
	}
	created, err := e.ContainerCreate(t.Context(), config, host, nil, nil, "")
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, e.ContainerRemove(context.Background(), created.ID, container.RemoveOptions{Force: true}))
	})
	require.NoError(t, e.ContainerStart(t.Context(), created.ID, container.StartOptions{}))
	return created.ID
}

// output waits until a container has ended.
func (e engine) output(t *testing.T, id string) []byte {
	log, err := e.ContainerLogs(t.Context(), id, container.LogsOptions{ShowStdout: true, ShowStderr: true, Follow: true})
	require.NoError(t, err)
	defer log.Close()
	var output bytes.Buffer
	_, err = stdcopy.StdCopy(&output, &output, log)
	require.NoError(t, err)
	return output.Bytes()
}
