package readback

import (
	"cmp"
	"encoding/base64"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge/conformance"
	"github.com/podbridge/podbridge/eci"
)

// ECI does not say whether it expands $(VAR), so the adapter is held to both possibilities.
func TestECI(t *testing.T) {
	for _, expansion := range []eci.Expansion{eci.ExpansionKubelet, eci.ExpansionNone} {
		t.Run(string(expansion), func(t *testing.T) {
			conformance.ReadBack(t, conformance.Adapt(eci.Translate, eci.Config{Expansion: expansion}), func(req *eci.Request) (containers, error) {
				return readGroup(req.Spec(), expansion == eci.ExpansionKubelet)
			})
		})
	}
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

func readGroup(group eci.GroupSpec, expands bool) (containers, error) {
	volumes := map[string]files{}
	for _, v := range group.Volume {
		volumes[v.Name] = files{}
		for _, f := range v.ConfigFileVolume.ConfigFileToPath {
			data, err := base64.StdEncoding.DecodeString(f.Content)
			if err != nil {
				return nil, err
			}
			volumes[v.Name]["/"+f.Path] = file(string(data), *cmp.Or(f.Mode, v.ConfigFileVolume.DefaultMode, ptr.To(int64(0o644))))
		}
	}
	all := containers{}
	for _, spec := range slices.Concat(group.InitContainer, group.Container) {
		env, seen := map[string]string{}, files{}
		expand := func(text string) string {
			if !expands {
				return text
			}
			return reference.ReplaceAllStringFunc(text, func(ref string) string {
				if ref == "$$" {
					return "$"
				}
				if value, set := env[ref[2:len(ref)-1]]; set {
					return value
				}
				return ref
			})
		}
		for _, v := range spec.EnvironmentVar {
			env[v.Key] = expand(v.Value)
			if v.FieldRef.FieldPath == "status.podIP" {
				env[v.Key] = conformance.PodIP
			}
		}
		// These are instructions to ECI, which the finding on a sidecar tells of.
		maps.DeleteFunc(env, func(name, _ string) bool { return strings.HasPrefix(name, "ECI_CONTAINER_") })
		for _, words := range [][]string{spec.Command, spec.Arg} {
			for i := range words {
				words[i] = expand(words[i])
			}
		}
		for _, m := range spec.VolumeMount {
			seen.mount(path.Clean(m.MountPath), volumes[m.Name], m.SubPath)
		}
		all[spec.Name] = conformance.Container{
			Command: spec.Command, Args: spec.Arg, Env: env, Files: seen, WorkingDir: spec.WorkingDir,
			User: spec.SecurityContext.RunAsUser, Group: spec.SecurityContextRunAsGroup,
			// A container with no limit of its own has the group's.
			CPULimit: int64(math.Round(cmp.Or(spec.CPU, group.CPU) * 1000)), MemoryLimit: int64(math.Round(cmp.Or(spec.Memory, group.Memory) * (1 << 30))),
		}
	}
	return all, nil
}
