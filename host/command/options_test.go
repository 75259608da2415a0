package command

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/settings"
)

func parse(args string) (*options, error) { return parseOptions(strings.Fields(args)) }

func parseOptions(args []string) (*options, error) {
	o, _, err := execute(args...)
	return o, err
}

// execute returns the options that the command would run with, and what it printed.
func execute(args ...string) (parsed *options, printed string, err error) {
	var out strings.Builder
	cmd := newCommand("kubelet", func(o *options) error {
		parsed = o
		return nil
	})
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	err = cmd.Execute()
	return parsed, out.String(), err
}

func TestOptionsRefused(t *testing.T) {
	const base = "--backend nomad --node n "
	for args, want := range map[string]string{
		"--node n":                   "--backend must be one of",
		"--backend nomad":            "--node must be",
		"--backend nomad --node Big": "--node must be",
		"--backend eci --node n --nomad-driver exec":   "needs --backend nomad",
		"--backend web --node n --token-lifetime 1h":   "for the broker's end",
		"--backend web --node n --broker":              "for the broker's end",
		base + "--web-resolve-env":                     "needs --backend web",
		base + "extra":                                 `unknown command "extra"`,
		base + "--token-lifetime 5m":                   "at least 10m",
		base + "--allow spec.nonsense":                 "spec.nonsense",
		base + "--config absent.yaml":                  "absent.yaml",
		base + "--max-pods -1":                         "--max-pods",
		base + "--system-reserved cpu=1,pods=3":        `"pods=3" must be cpu`,
		base + "--system-reserved memory=much":         "with an amount",
		base + "--tls-cert c":                          "go together",
		base + "--listen :10250":                       "-listen",
		base + "--listen 0.0.0.0:10250 --client-ca ca": "--listen must be",
		base + "--listen 127.0.0.1:0":                  "--listen must be",
		base + "--listen 192.0.2.1:3000 --broker":      "needs --tls-cert",
		base + "--leader-elect-lease-duration 1s":      "at least 2s",
		base + "--node-label novalue":                  "-node-label",
		base + "--node-taint a=b":                      "key[=value]:effect",
		base + "--disable-duties probing":              `"probing" is no duty`,
		base + "--broker --client-ca ca":               "no effect",
	} {
		_, err := parse(args)
		assert.ErrorContains(t, err, want, args)
	}
}

func TestOptionsAccepted(t *testing.T) {
	o, err := parse("--backend nomad --node n")
	require.NoError(t, err)
	assert.True(t, o.host.Listen.Addr().IsLoopback())

	_, err = parse("--backend nomad --node n --listen 192.0.2.1:10250 --leader-elect")
	assert.NoError(t, err)
}

func TestHelpVersionAndCompletion(t *testing.T) {
	for args, want := range map[string]string{
		"--help":                 "--token-lifetime",
		"--version":              "kubelet version ",
		"completion bash":        "__start_kubelet",
		"__complete --backend n": "nomad\n",
		"__complete --node-":     "--node-taint",
	} {
		o, printed, err := execute(strings.Fields(args)...)
		require.NoError(t, err, args)
		assert.Contains(t, printed, want)
		assert.Nil(t, o, "%s starts no node", args)
	}
}

func TestConfigFile(t *testing.T) {
	load := func(text string) (*options, error) {
		path := filepath.Join(t.TempDir(), "config.yaml")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return parseOptions([]string{"--backend=nomad", "--node=n", "--allow=Altered", "--config", path})
	}
	o, err := load("node: {cluster: west}\npolicy: {allow: [Unsupported]}")
	require.NoError(t, err)
	assert.Equal(t, "west", o.host.Provider.Node.Cluster)
	assert.Equal(t, []string{"Unsupported", "Altered"}, o.host.Provider.Policy.Allow)

	_, err = load("node: {clustre: west}")
	assert.ErrorContains(t, err, "clustre")
}

func TestLabelsAndTaints(t *testing.T) {
	o, err := parse("--backend zun --node n --node-label a=1,b=2 --node-label c= --node-taint gpu:NoExecute")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"a": "1", "b": "2", "c": ""}, o.host.Labels)
	assert.Equal(t, []v1.Taint{
		{Key: "gpu", Effect: v1.TaintEffectNoExecute},
		{Key: "virtual-kubelet.io/provider", Value: "zun", Effect: v1.TaintEffectNoSchedule},
	}, o.host.Taints)

	o, err = parse("--backend zun --node n --no-default-taint")
	require.NoError(t, err)
	assert.Equal(t, []v1.Taint{}, o.host.Taints, "nil would stand for the default")
}

func TestOverlay(t *testing.T) {
	o := &options{configFile: filepath.Join(t.TempDir(), "config.yaml")}
	require.NoError(t, os.WriteFile(o.configFile, []byte("nomad: {namespace: file}"), 0o600))
	var file settings.File
	cfg := nomad.Config{Region: "env", Namespace: "env"}
	require.NoError(t, overlay(o, &file, &file.Nomad, &cfg))
	assert.Equal(t, nomad.Config{Region: "env", Namespace: "file"}, cfg)
}
