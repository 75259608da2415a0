package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/status"
)

// The fixtures hold adapters to a kubelet only if they say what a real one did.
func TestFixturesAgreeWithTheKubelet(t *testing.T) {
	recordings := Recordings()
	var unrecorded []string
	for _, f := range Fixtures() {
		i := slices.IndexFunc(recordings, func(r Recording) bool { return r.Name == f.Name })
		if i < 0 {
			unrecorded = append(unrecorded, f.Name)
			continue
		}
		t.Run(f.Name, func(t *testing.T) {
			views := recordings[i].Containers
			assert.Equal(t, f.Want.Containers == nil, len(views) == 0, "whether the pod runs")
			for name, view := range views {
				require.Contains(t, f.Want.Containers, name)
				checkProcess(t, f.Want.Containers[name], view)
			}
		})
	}
	assert.Equal(t, []string{"resources-gpu", "volume-claim", "volume-nfs"}, unrecorded, "these need a GPU or an NFS server")
}

// Every adapter starts from a plan.
func TestPlanAgreesWithTheKubelet(t *testing.T) {
	for _, r := range Recordings() {
		t.Run(r.Name, func(t *testing.T) {
			p, err := plan.New(r.Pod, r.Options())
			if len(r.Containers) == 0 {
				return
			}
			require.NoError(t, err)
			assert.Equal(t, r.Status.QOSClass, status.Compute(r.Pod, status.Observation{}, r.Pod.CreationTimestamp.Time).QOSClass)
			for _, c := range p.AllContainers() {
				if view, ran := r.Containers[c.Name]; ran {
					checkProcess(t, process(c), view)
					checkSandbox(t, p, c, view)
					checkConfinement(t, c, view)
				}
			}
		})
	}
}

// checkProcess compares a process with a view, which also has what the image, the runtime and the lab add.
func checkProcess(t *testing.T, want Process, view View) {
	argv := slices.Concat(want.Command, want.Args)
	if len(want.Command) == 0 {
		argv = append([]string{"/reporter"}, want.Args...)
	}
	if len(want.Command)+len(want.Args) == 0 {
		argv = append(argv, "default-arg")
	}
	assert.Equal(t, argv, view.Argv)

	env := maps.Clone(view.Env)
	maps.DeleteFunc(env, func(name, _ string) bool {
		_, wanted := want.Env[name]
		return !wanted && (slices.Contains([]string{"PATH", "HOME", "HOSTNAME"}, name) || strings.HasPrefix(name, "REPORTER_") || strings.HasPrefix(name, "KUBERNETES_"))
	})
	assert.True(t, maps.Equal(want.Env, env), "env: want %q, a kubelet gives %q", want.Env, env)

	for name, file := range want.Files {
		seen := view.Files[name]
		assert.Equal(t, file.Mode.String(), seen.Mode, name)
		if mayRead(view, seen) {
			assert.Equal(t, string(file.Data), seen.Text+string(seen.Binary), name)
		}
	}
	for name, seen := range view.Files {
		// These are the runtime's file and the node's own.
		if seen.Mode[0] == '-' && name != v1.TerminationMessagePathDefault && path.Base(name) != "file" {
			assert.Contains(t, want.Files, name)
		}
	}
}

func mayRead(view View, file FileView) bool {
	uid, gid, _ := strings.Cut(file.Owner, ":")
	switch {
	case file.Mode == "":
		return false
	case uid == fmt.Sprint(view.UID):
		return file.Mode[1] == 'r'
	case slices.ContainsFunc(view.Groups, func(group int64) bool { return fmt.Sprint(group) == gid }):
		return file.Mode[4] == 'r'
	}
	return file.Mode[7] == 'r'
}

func checkSandbox(t *testing.T, p *plan.Plan, c *plan.Container, view View) {
	if !p.HostNetwork.Value {
		assert.Equal(t, p.Hostname.Value, view.Hostname)
	}
	if !slices.ContainsFunc(c.Mounts, func(m plan.Mount) bool { return m.Path == "/etc/hosts" }) {
		const labHosts = "127.0.0.1 localhost lab\n127.0.0.2 registry.k8s.io registry.lab\n"
		assert.Equal(t, p.HostsFile([]string{PodIP}, labHosts), view.Hosts)
	}
	assert.Equal(t, strings.Join(p.DNS.Servers.Value, " "), view.Resolver["nameserver"])
	assert.Equal(t, strings.Join(p.DNS.Searches.Value, " "), view.Resolver["search"])
	assert.ElementsMatch(t, p.DNS.Options.Value, strings.Fields(view.Resolver["options"]))
	for _, sysctl := range p.Sysctls.Value {
		assert.Equal(t, sysctl.Value, view.Sysctls[sysctl.Name], sysctl.Name)
	}
}

func checkConfinement(t *testing.T, c *plan.Container, view View) {
	s := c.Security
	if s.User.Set() {
		assert.Equal(t, s.User.Value, view.UID)
	}
	if s.Group.Set() {
		assert.Equal(t, s.Group.Value, view.GID)
	}
	if c.WorkingDir.Set() {
		assert.Equal(t, c.WorkingDir.Value, view.Dir)
	}
	assert.Equal(t, s.NoNewPrivileges.Value, view.Confinement["NoNewPrivs"] == "1")
	assert.Equal(t, s.Seccomp.Value.Type == v1.SeccompProfileTypeRuntimeDefault, view.Confinement["Seccomp"] == "2")
	if s.ReadOnlyRoot.Value {
		assert.False(t, view.Files["/"].Writable)
	}
	for _, m := range c.Mounts {
		if m.ReadOnly.Value {
			assert.False(t, view.Files[m.Path].Writable, m.Path)
		}
		for _, file := range m.Files() {
			name := path.Join(m.Path, file.Path)
			assert.Equal(t, ownerOf(file), view.Files[name].Owner, name)
		}
	}
}

func ownerOf(file plan.File) string {
	return fmt.Sprintf("%d:%d", file.Owner.Value.UID, file.Owner.Value.GID)
}

// CI also runs this with the oldest k8s.io/api, which would drop a newer field in silence.
func TestRecordingsLoseNoField(t *testing.T) {
	for _, r := range Recordings() {
		data, err := recordingFiles.ReadFile("recordings/" + r.Name + ".json")
		require.NoError(t, err)
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		assert.NoError(t, decoder.Decode(new(Recording)), r.Name)
	}
}
