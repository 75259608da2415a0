package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
)

const (
	examples      = "../../examples/pods/"
	exampleConfig = "../../examples/config.yaml"
)

// pod returns a manifest. Its container's extra fields are on line 9, its own on line 10.
func pod(container, spec string) string {
	return `apiVersion: v1
kind: Pod
metadata: {name: p}
spec:
  containers:
  - name: c
    image: app:1
    resources: {limits: {cpu: "1", memory: 2Gi}}
    ` + container + "\n  " + spec + "\n"
}

type outcome struct {
	code           int
	stdout, stderr string
}

func invoke(stdin string, args ...string) outcome {
	var stdout, stderr bytes.Buffer
	code := run(args, console{stdin: strings.NewReader(stdin), stdout: &stdout, stderr: &stderr})
	return outcome{code, stdout.String(), stderr.String()}
}

// translated is a line of translate's output.
type translated struct {
	Pod, Backend string
	Request      map[string]json.RawMessage
	Findings     []podbridge.Finding
}

func (o outcome) objects(t *testing.T) []translated {
	t.Helper()
	var all []translated
	for line := range strings.Lines(o.stdout) {
		dec := json.NewDecoder(strings.NewReader(line))
		dec.DisallowUnknownFields()
		var one translated
		require.NoError(t, dec.Decode(&one))
		all = append(all, one)
	}
	return all
}

func (o outcome) only(t *testing.T) translated {
	t.Helper()
	all := o.objects(t)
	require.Len(t, all, 1, o.stderr)
	return all[0]
}

func (tr translated) finding(t *testing.T, field string) podbridge.Finding {
	t.Helper()
	for _, f := range tr.Findings {
		if strings.HasPrefix(f.Field, field) {
			return f
		}
	}
	require.Failf(t, "no finding", "for %s in %v", field, tr.Findings)
	return podbridge.Finding{}
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestHelp(t *testing.T) {
	for args, want := range map[string]string{
		"--help": mainHelp, "-h": mainHelp, "help": mainHelp,
		"help check": checkHelp, "check --help": checkHelp, "translate --to eci -h": translateHelp,
	} {
		got := invoke("", strings.Fields(args)...)
		assert.Equal(t, exitOK, got.code, args)
		assert.Contains(t, got.stdout, want, args)
	}
	bare := invoke("")
	assert.Equal(t, exitTrouble, bare.code)
	assert.Contains(t, bare.stderr, mainHelp)
	for _, word := range []string{"--version", "version"} {
		assert.Regexp(t, `^podbridge \S+\n$`, invoke("", word).stdout)
	}
}

func TestShellCompletion(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		assert.Contains(t, invoke("", "completion", shell).stdout, "__complete", shell)
	}
	assert.Contains(t, invoke("", "__complete", "translate", "--to", "").stdout, strings.Join(backendNames, "\n"))
	assert.Contains(t, invoke("", "__complete", "check", "-o", "").stdout, "table\njson\n")
	assert.Contains(t, invoke("", "__complete", "check", "--det").stdout, "--details")
}

func TestBadUsage(t *testing.T) {
	backends := enumerate(backendNames, "or")
	for args, want := range map[string]string{
		"chekc x":                            `unknown command "chekc"; did you mean "check"?`,
		"apply x":                            `unknown command "apply"; use translate or check`,
		"translate --to eci --duties x":      "unknown flag --duties",
		"translate x":                        "--to must name one back end: " + backends,
		"translate --to eci --to zun x":      "--to must name one back end: " + backends,
		"translate --to nomda x":             `--to: unknown back end "nomda"; did you mean "nomad"?`,
		"translate --to fargate x":           `--to: unknown back end "fargate"; use ` + backends,
		"translate --to":                     "flag needs an argument: --to",
		"translate --to eci":                 "no input; name a file or a directory, or - for standard input",
		"translate --to eci --show-secret x": `unknown flag --show-secret; did you mean "--show-secrets"?`,
		"translate -to eci x":                `unknown flag -to; did you mean "--to"?`,
		"check --show-secrets x":             "unknown flag --show-secrets; use --allow, --config, --details, --help, --look-up-images, --output, --pod-network, --refusals, --strict, --summary, --table or --to",
		"check -f x":                         "unknown flag -f; name files and directories without a flag",
		"check -o yaml x":                    `-o: unknown format "yaml"; use table or json`,
		"check --to= x":                      "--to and --config can't be empty",
		"check --config= x":                  "--to and --config can't be empty",
		"check --allow spec.hostPid x":       `--allow: "spec.hostPid" is neither`,
	} {
		got := invoke("", strings.Fields(args)...)
		assert.Equal(t, exitTrouble, got.code, args)
		assert.Empty(t, got.stdout, args)
		assert.Contains(t, got.stderr, "podbridge: "+want, args)
		assert.Regexp(t, `\nRun 'podbridge (translate |check )?--help' for usage.\n$`, got.stderr, args)
	}
}

func TestUnreadableInput(t *testing.T) {
	broken := writeFile(t, "broken.yaml", pod("", "hostPid: true"))
	for _, command := range []string{"check", "translate"} {
		got := invoke(pod("imgae: x", ""), command, "--to", "eci", examples, "-", broken, "absent.yaml")
		assert.Equal(t, exitTrouble, got.code)
		if command == "check" {
			assert.Contains(t, got.stdout, "default/hello", "the rest is still checked")
		} else {
			assert.Empty(t, got.stdout, "the good pods might need what the bad files hold")
		}
		lines := strings.Split(got.stderr, "\n")
		require.Len(t, lines, 4)
		assert.Equal(t, `podbridge: <stdin>:9: spec.containers[0].imgae: unknown field; did you mean "image"?`, lines[0])
		assert.Equal(t, "podbridge: "+broken+`:10: spec.hostPid: unknown field; did you mean "hostPID"?`, lines[1])
		assert.Contains(t, lines[2], "podbridge: absent.yaml: ")
	}
}

func TestInputWithoutPods(t *testing.T) {
	for _, input := range []string{"-", t.TempDir()} {
		got := invoke("# nothing\n---\n", "check", input)
		assert.Equal(t, exitTrouble, got.code)
		assert.Contains(t, got.stderr, "no Kubernetes object")
	}
	const warning = "podbridge: warning: the input holds no pod, and no workload with a pod template\n"
	for _, text := range []string{"{apiVersion: v1, kind: Namespace, metadata: {name: a}}", "{apiVersion: v1, kind: List, items: []}"} {
		assert.Equal(t, outcome{exitOK, "", warning}, invoke(text, "check", "-"))
		assert.Equal(t, outcome{exitOK, "[]\n", warning}, invoke(text, "check", "-ojson", "-"))
		assert.Equal(t, outcome{exitOK, "", warning}, invoke(text, "translate", "--to=eci", "-"))
	}
}

func TestAFailedWriteIsTrouble(t *testing.T) {
	for _, args := range []string{"check", "check -o json", "translate --to zun"} {
		reader, closed := io.Pipe()
		reader.Close()
		var stderr bytes.Buffer
		assert.Equal(t, exitTrouble, run(append(strings.Fields(args), examples), console{stdout: closed, stderr: &stderr}))
		assert.Contains(t, stderr.String(), "podbridge: the output is incomplete: ")
	}
}

func TestAManifestCannotSteerTheTerminal(t *testing.T) {
	text := strings.Replace(pod("", "hostPID: true"), "cpu:", `"example.com/\e[2J\n\x9b\x7f\u202e\U000e0001": 1, cpu:`, 1)
	for _, args := range []string{"check -", "check -o json -", "translate --to eci -"} {
		got := invoke(text, strings.Fields(args)...)
		assert.Equal(t, exitRefused, got.code)
		assert.Contains(t, got.stdout, "[2J")
		assert.False(t, strings.ContainsAny(got.stdout+got.stderr, "\x1b\u009b\x7f\u202e\U000e0001"), args)
	}
}
