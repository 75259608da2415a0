package readback

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/mount"

	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/docker"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/internal/engine/layout"
)

func TestDocker(t *testing.T) {
	conformance.ReadBack(t, conformance.Adapt(docker.Translate, docker.Config{}), readContainers)
}

func TestHyperSh(t *testing.T) {
	conformance.ReadBack(t, conformance.Adapt(hyper.Translate, hyper.Config{Dialect: hyper.HyperSh}), readContainers)
}

// hyperSizes holds the cores and MiB of Hyper.sh's instance types.
var hyperSizes = map[string][2]int64{
	"s1": {1, 64}, "s2": {1, 128}, "s3": {1, 256}, "s4": {1, 512},
	"m1": {1, 1 << 10}, "m2": {2, 2 << 10}, "m3": {2, 4 << 10},
	"l1": {4, 4 << 10}, "l2": {4, 8 << 10}, "l3": {8, 16 << 10},
}

// filled returns texts as the client sends them, once the pod has its addresses.
func filled(texts []string) (all []string) {
	for _, text := range texts {
		all = append(all, layout.FillGaps(text, func(fieldPath string) string {
			if strings.HasPrefix(fieldPath, "status.hostIP") {
				return conformance.HostIP
			}
			return conformance.PodIP
		}))
	}
	return all
}

func readContainers(req *docker.Request) (containers, error) {
	// The files are uploaded through the sandbox's mounts, and can also be reached through the link ..data.
	uploaded, volumes := files{}, map[string]files{}
	for _, f := range req.Files {
		if !f.Dir {
			uploaded[path.Join("/volumes", f.Path)] = file(f.Content.Reveal(), f.Mode)
		}
	}
	for _, m := range req.Containers[0].Create.HostConfig.Mounts {
		volumes[m.Source] = files{}
		volumes[m.Source].mount("/", uploaded, m.Target)
	}

	all := containers{}
	for _, c := range req.Containers {
		create, host := c.Create.Config, c.Create.HostConfig
		seen, env := files{}, map[string]string{}
		// The engine mounts the outer ones first.
		for _, m := range slices.SortedStableFunc(slices.Values(host.Mounts), func(a, b mount.Mount) int { return len(a.Target) - len(b.Target) }) {
			subPath := strings.TrimPrefix(cmp.Or(m.VolumeOptions, new(mount.VolumeOptions)).Subpath, "..data/")
			seen.mount(m.Target, volumes[m.Source], subPath)
		}
		for _, variable := range filled(create.Env) {
			name, value, _ := strings.Cut(variable, "=")
			env[name] = value
		}
		size := hyperSizes[create.Labels["sh_hyper_instancetype"]]
		read := conformance.Container{
			Command: filled(create.Entrypoint), Args: filled(create.Cmd), Env: env, Files: seen, WorkingDir: create.WorkingDir,
			CPULimit: cmp.Or(host.CPUQuota*1000/cmp.Or(host.CPUPeriod, 100_000), size[0]*1000), MemoryLimit: cmp.Or(host.Memory, size[1]<<20),
		}
		read.User, read.Group = userAndGroup(create.User)
		all[create.Labels["podbridge.container"]] = read
	}
	return all, nil
}
