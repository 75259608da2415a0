package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEverySectionOfTheExampleConfigTakesEffect(t *testing.T) {
	translate := func(backend, text string) outcome {
		return invoke(text, "translate", "--to", backend, "--config", exampleConfig, "-")
	}
	small := strings.Replace(pod("", ""), "app:1", "busybox", 1)
	for backend, want := range map[string][]string{
		"eci":    {`"VSwitchId":"vsw-example"`, "10.96.0.10"},
		"zun":    {"virtual-1"},
		"nomad":  {`"Datacenters":["eu-1"]`, "2500"},
		"docker": {`"NetworkMode":"pods"`, "KUBERNETES_SERVICE_HOST=api.example.com"},
		"hyper":  {"sh_hyper_instancetype"},
	} {
		got := translate(backend, small)
		assert.Equal(t, exitOK, got.code, got.stderr)
		for _, text := range want {
			assert.Contains(t, got.stdout, text, backend)
		}
	}
	assert.Equal(t, exitOK, translate("zun", small+"    command: [sh]\n").code, "busybox has no ENTRYPOINT")
	assert.Equal(t, exitRefused, translate("docker", pod("livenessProbe: {tcpSocket: {port: unnamed}}", "")).code)
}

func TestAnEmptyConfigIsNoConfig(t *testing.T) {
	want := invoke("", "check", examples)
	for _, text := range []string{"", "# later\n", "{}", "\ufeffhyper:\r\ndocker: {}\r\n"} {
		assert.Equal(t, want, invoke("", "check", "--config", writeFile(t, "c.yaml", text), examples))
	}
}

func TestBadConfigs(t *testing.T) {
	for text, want := range map[string]string{
		"nomda: {}":                                `:1: nomda: unknown field; did you mean "nomad"?`,
		"nomad:\n  mhzPerCore: fast":               ":2: nomad.mhzPerCore: must be a whole number",
		"nomad:\n  region: a\n  driver: podman":    ":3: nomad.driver: ",
		"zun:\n  driver: podman":                   ":2: zun.driver: ",
		"eci:\n  expansion: maybe":                 ":2: eci.expansion: ",
		"docker:\n  network: host":                 ":2: docker.network: ",
		"hyper:\n  defaultSize: xl":                ":2: hyper.defaultSize: ",
		"docker:\n  dialect: hyper":                ":2: docker.dialect: leave it out",
		"hyper:\n  dialect: ''":                    ":2: hyper.dialect: leave it out",
		"node:\n  clusterDNS:\n  - ::1\n  - dns":   `:4: node.clusterDNS[1]: "dns" is not an IP address`,
		"policy:\n  refuse:\n  - spec\n  - spec.x": `:4: policy.refuse[1]: "spec.x" is neither`,
		"node: {}\n---\nnode: {}":                  ":3: a second document",
		"node:\n  name: Virtual-1":                 ":2: node.name: must be",
		"node: [":                                  ":1: not valid YAML",
		pod("", ""):                                ":1: this is a Kubernetes object",
	} {
		path := writeFile(t, "c.yaml", text)
		got := invoke("", "check", "--to", "eci", "--config", path, examples)
		assert.Equal(t, exitTrouble, got.code, text)
		assert.Empty(t, got.stdout, text)
		assert.Contains(t, got.stderr, "podbridge: "+path+want)
	}
	for _, path := range []string{"absent.yaml", t.TempDir()} {
		got := invoke("", "check", "--config", path, examples)
		assert.Equal(t, exitTrouble, got.code)
		assert.Regexp(t, "^podbridge: --config: ", got.stderr)
	}
}

func TestAPatternIsSuggestedAsAPodHasIt(t *testing.T) {
	for _, entry := range []string{"hostPID", "spec.template.spec.hostPID", "spec.jobTemplate.spec.template.spec.hostPID"} {
		assert.Contains(t, invoke("", "check", "--allow", entry, "-").stderr, `did you mean "spec.hostPID"?`)
	}
}
