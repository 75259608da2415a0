package main

import (
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parse(args string) (*options, error) { return parseOptions(strings.Fields(args), io.Discard) }

func TestOptionsRefused(t *testing.T) {
	const nomad = "--backend nomad --node n "
	for args, want := range map[string]string{
		"--node n":                   "--backend must be one of",
		"--backend nomad":            "--node must be",
		"--backend nomad --node Big": "--node must be",
		"--backend eci --node n --nomad-driver exec":            "needs --backend nomad",
		"--backend web --node n --allow Unsupported":            "for the broker's end",
		"--backend web --node n --broker":                       "for the broker's end",
		nomad + "--web-resolve-env":                             "needs --backend web",
		nomad + "extra":                                         `unexpected argument "extra"`,
		nomad + "--token-lifetime 5m":                           "at least 10m",
		nomad + "--allow spec.nonsense":                         "spec.nonsense",
		nomad + "--config absent.yaml":                          "--config absent.yaml",
		nomad + "--tls-cert c":                                  "go together",
		nomad + "--listen :10250":                               "-listen",
		nomad + "--listen 0.0.0.0:10250 --client-ca ca":         "--listen must be",
		nomad + "--listen 127.0.0.1:0":                          "--listen must be",
		nomad + "--listen 192.0.2.1:10250":                      "needs --client-ca",
		nomad + "--listen [2001:db8::1]:10250":                  "needs --client-ca",
		nomad + "--listen 192.0.2.1:1 --tls-cert c --tls-key k": "needs --client-ca",
		nomad + "--listen 192.0.2.1:3000 --broker":              "needs --tls-cert",
		nomad + "--broker --client-ca ca":                       "no effect",
	} {
		_, err := parse(args)
		assert.ErrorContains(t, err, want, args)
	}
}

func TestOptionsAccepted(t *testing.T) {
	o, err := parse("--backend nomad --node n")
	require.NoError(t, err)
	assert.True(t, o.listen.Addr().IsLoopback())

	_, err = parse("--backend nomad --node n --listen 192.0.2.1:10250 --client-ca ca")
	assert.NoError(t, err)
}

func TestHelp(t *testing.T) {
	var help strings.Builder
	_, err := parseOptions([]string{"--help"}, &help)
	assert.ErrorIs(t, err, flag.ErrHelp)
	assert.Contains(t, help.String(), "-token-lifetime")
}

func TestConfigFile(t *testing.T) {
	load := func(text string) (*options, error) {
		path := filepath.Join(t.TempDir(), "config.yaml")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return parseOptions([]string{"--backend=nomad", "--node=n", "--allow=Altered", "--config", path}, io.Discard)
	}
	o, err := load("node: {cluster: west}\npolicy: {allow: [Unsupported]}")
	require.NoError(t, err)
	assert.Equal(t, "west", o.config.Node.Cluster)
	assert.Equal(t, []string{"Unsupported", "Altered"}, o.config.Policy.Allow)

	_, err = load("node: {clustre: west}")
	assert.ErrorContains(t, err, "clustre")
}

func TestOverlay(t *testing.T) {
	type settings struct{ Kept, Replaced string }
	o, s := &options{backend: "zun"}, settings{"env", "env"}
	require.NoError(t, overlay(o, nil, &s))
	require.NoError(t, overlay(o, []byte(`{"replaced": "file"}`), &s))
	assert.Equal(t, settings{"env", "file"}, s)
	assert.ErrorContains(t, overlay(o, []byte(`{"misspelt": 1}`), &s), "--config: zun: ")
}
