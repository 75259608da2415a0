package readback

import (
	"path"
	"slices"
	"testing"

	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/zun"
)

func revealedEnv(env map[string]plan.Text) map[string]string {
	all := map[string]string{}
	for name, value := range env {
		all[name] = value.Reveal()
	}
	return all
}

// A capsule's CPU is a weight and no limit, and its args follow the image's ENTRYPOINT.
func TestZunCapsule(t *testing.T) {
	conformance.ReadBack(t, conformance.Adapt(zun.Translate, zun.Config{}), func(req *zun.Request) (containers, error) {
		all := containers{}
		for _, c := range slices.Concat(req.Template.Spec.InitContainers, req.Template.Spec.Containers) {
			all[c.Name] = conformance.Container{
				Args: revealed(c.Args), Env: revealedEnv(c.Env), WorkingDir: c.WorkDir, MemoryLimit: c.Resources.Requests.MemoryMiB << 20,
			}
		}
		return all, nil
	})
}

func TestZunContainer(t *testing.T) {
	conformance.ReadBack(t, conformance.Adapt(zun.TranslatePlain, zun.Config{}), func(req *zun.PlainRequest) (containers, error) {
		seen := files{}
		for _, upload := range req.Uploads {
			for _, f := range upload.Files {
				seen[path.Join(upload.Path, f.Path)] = file(f.Content.Reveal(), f.Mode)
			}
		}
		c := req.Container
		name := zun.ObservePlain(zun.PlainState{Labels: c.Labels}).Containers[0].Name
		return containers{name: {
			Command: revealed(c.Entrypoint), Args: revealed(c.Command), Env: revealedEnv(c.Environment),
			Files: seen, WorkingDir: c.WorkDir, MemoryLimit: c.MemoryMiB << 20,
		}}, nil
	})
}
