package main

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/manifest"
)

func TestCheckCoversTheBackEndsAskedFor(t *testing.T) {
	header := func(o outcome) string { return strings.Join(strings.Fields(strings.SplitN(o.stdout, "\n", 2)[0]), " ") }
	got := invoke("", "check", examples+"hello.yaml")
	assert.Equal(t, exitOK, got.code, "every back end runs this one")
	assert.Equal(t, "POD ECI ZUN NOMAD DOCKER HYPER FILE", header(got))

	got = invoke("", "check", "--to", "docker,eci", "--to", "docker", examples+"agent.yaml")
	assert.Equal(t, exitRefused, got.code)
	assert.Equal(t, "POD DOCKER ECI FILE", header(got))
	assert.Empty(t, got.stderr)
}

func TestCheckAsJSON(t *testing.T) {
	got := invoke("", "check", "-o", "json", "--to", "eci", examples+"agent.yaml", examples+"hello.yaml")
	assert.Equal(t, exitRefused, got.code)
	var all []map[string]any
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &all))
	require.Len(t, all, 2)
	assert.Equal(t, "ok", all[1]["verdict"])

	var hostPID map[string]any
	for _, f := range all[0]["findings"].([]any) {
		if f := f.(map[string]any); f["field"] == "spec.hostPID" {
			hostPID = f
		}
	}
	assert.NotEmpty(t, hostPID["message"])
	delete(hostPID, "message")
	delete(all[0], "findings")
	assert.Equal(t, map[string]any{
		"field": "spec.hostPID", "code": "Unsupported", "severity": "refused", "scope": "pod", "line": 14.0, "waiver": "spec.hostPID",
	}, hostPID)
	assert.Equal(t, map[string]any{
		"pod": "default/agent", "kind": "DaemonSet", "file": examples + "agent.yaml", "line": 3.0, "backend": "eci", "verdict": "refused",
	}, all[0])
}

// sampleRows holds findings of every sort, in words that no back end's changes touch.
func sampleRows(t *testing.T) []row {
	pods, err := manifest.Parse("f.yaml", []byte(pod("stdin: true", "hostPID: true")+"---\n"+pod("", "")))
	require.NoError(t, err)
	finding := func(field string, severity podbridge.Severity, code podbridge.Code, message string) podbridge.Finding {
		return podbridge.Finding{Field: field, Severity: severity, Code: code, Message: message, Scope: podbridge.ScopePod}
	}
	ofNode := func(field string) podbridge.Finding {
		f := finding(field, podbridge.Dropped, podbridge.CodeNotConfigured, "Not set.")
		f.Scope = podbridge.ScopeNode
		return f
	}
	rounded := finding("spec.containers[0].image", podbridge.Approximated, podbridge.CodeRounded, strings.Repeat("Many words. ", 9))
	noStdin := finding("spec.containers[0].stdin", podbridge.Refused, podbridge.CodeUnsupported, "No way.")
	noPID := finding("spec.hostPID", podbridge.Refused, podbridge.CodeUnsupported, "No way.")
	let := finding("spec.containers[0].name", podbridge.Refused, podbridge.CodeAltered, "Changed.")
	let.Waived = true
	assumed := finding("spec.volumes[0]", podbridge.Approximated, podbridge.CodeAssumed, "Taken to exist.")
	on := func(backend string, findings ...podbridge.Finding) result {
		return result{Pod: "default/p", Backend: backend, Findings: findings}
	}
	return []row{
		{pods[0], []result{on("eci", rounded, noPID, noStdin, ofNode("spec.volumes[0]")), on("zun", rounded, let)}},
		{pods[1], []result{on("eci", ofNode("spec.volumes[1]"), assumed), on("zun", ofNode("spec.volumes[2]"))}},
	}
}

const sampleReport = `POD        ECI          ZUN          FILE
default/p  refused (2)  differs (2)  f.yaml:1
default/p  ok*          ok           f.yaml:12
* if what was assumed of absent objects and of images holds

default/p  Pod at f.yaml:1

  spec.containers[0].stdin  line 9
  spec.hostPID  line 10
    refused on eci (Unsupported)
      No way.
    To waive: --allow 'spec.containers[*].stdin' --allow spec.hostPID

  spec.containers[0].name  line 6
    waived on zun (Altered)
      Changed.

  spec.containers[0].image  line 7
    approximated on eci and zun (Rounded)
      Many words. Many words. Many words. Many words. Many words. Many words. Many words. Many
      words. Many words.

default/p  Pod at f.yaml:12

  spec.volumes[0]  line 15
    approximated on eci (Assumed)
      Taken to exist.

Defaults that are not honoured  these concern the node, and refuse no pod

  spec.volumes[*]
    dropped on eci and zun (NotConfigured)
      Not set.

The operator's settings go in the file given with --config.

2 pods  OK  DIFFERS  REFUSED
eci     1   0        1
zun     1   1        0

PODS REFUSED FOR          CODE         ECI  ZUN
spec.containers[*].stdin  Unsupported  1    0
spec.hostPID              Unsupported  1    0

# For --config. A pod runs without each field that is waived, so keep only the lines that you accept.
policy:
  allow:
    - "spec.containers[*].stdin"
    - "spec.hostPID"
`

func TestReport(t *testing.T) {
	var uncolored, colored strings.Builder
	report{w: &uncolored, backends: []string{"eci", "zun"}, rows: sampleRows(t)}.whole()
	assert.Equal(t, sampleReport, uncolored.String())

	report{w: &colored, paint: true, backends: []string{"eci", "zun"}, rows: sampleRows(t)}.whole()
	assert.Contains(t, colored.String(), "\x1b[31mrefused (2)\x1b[0m")
	assert.Equal(t, sampleReport, regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(colored.String(), ""))
}

func TestTheShortReportHasEachCauseOnce(t *testing.T) {
	rows := sampleRows(t)
	var text strings.Builder
	report{w: &text, backends: []string{"eci", "zun"}, rows: append(rows, rows[0]), unchecked: 2}.short()
	_, causes, _ := strings.Cut(text.String(), "holds\n")
	assert.Equal(t, `
spec.containers[*].stdin  2 pods
  refused on eci (Unsupported)
    For example, f.yaml:9: No way.
  To waive: --allow 'spec.containers[*].stdin'

spec.hostPID  2 pods
  refused on eci (Unsupported)
    For example, f.yaml:10: No way.
  To waive: --allow spec.hostPID

spec.containers[*].image  2 pods
  approximated on eci and zun (Rounded)
    For example, f.yaml:7: Many words. Many words. Many words. Many words. Many words. Many words.
    Many words. Many words. Many words.

spec.containers[*].name  2 pods
  waived on zun (Altered)
    For example, f.yaml:6: Changed.

3 pods  OK  DIFFERS  REFUSED
eci     1   0        2
zun     1   2        0
Not checked: 2 more places with containers. The warnings name each.

--details shows each pod's findings, what was assumed, and the defaults that a node does not honour.
`, causes)
}

func TestTheShortReportGrowsByALineForEachPodAndCause(t *testing.T) {
	lines := func(pods int, flags ...string) int {
		var text strings.Builder
		for i := range pods {
			text.WriteString(strings.Replace(pod("image: app:2", "hostPID: true"), "cpu:", fmt.Sprintf("example.com/r%d: 1, cpu:", i), 1) + "---\n")
		}
		got := invoke(text.String(), append([]string{"check", "--to=eci", "-"}, flags...)...)
		return strings.Count(got.stdout+got.stderr, "\n")
	}
	assert.Equal(t, 2*20, lines(40)-lines(20), "each has a cause of its own, and a warning that is only counted")
	assert.Greater(t, lines(40, "--details")-lines(20, "--details"), 8*20)
}

// The field came with Kubernetes 1.38. With a k8s.io/api that has it, the plan reports it.
func TestAFieldOfALaterKubernetesIsNoTypo(t *testing.T) {
	got := invoke(pod("hostCgroupNamespace: true", ""), "check", "--to=eci", "-")
	assert.Equal(t, exitRefused, got.code)
	assert.Regexp(t, `hostCgroupNamespace  1 pod\n  refused \((UnknownField|Unsupported)\)\n    <stdin>:9: `, got.stdout)
	assert.Empty(t, got.stderr)

	_, waiver, _ := strings.Cut(got.stdout, "To waive: --allow ")
	waiver, _, _ = strings.Cut(waiver, "\n")
	got = invoke(pod("hostCgroupNamespace: true", ""), "translate", "--to=eci", "--allow", strings.Trim(waiver, "'"), "-")
	assert.Equal(t, exitOK, got.code, got.stderr)
	assert.True(t, got.only(t).finding(t, "spec.containers[0].hostCgroupNamespace").Waived)
}

func TestShellQuote(t *testing.T) {
	assert.Equal(t, "spec.hostPID", shellQuote("spec.hostPID"))
	assert.Equal(t, `'metadata.annotations[it'\''s $(x)]'`, shellQuote("metadata.annotations[it's $(x)]"))
}

func TestAPodFromAClusterRestsOnNoAssumption(t *testing.T) {
	got := invoke(pod("volumeMounts: [{name: kube-api-access-x, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]",
		`volumes: [{name: kube-api-access-x, projected: {sources: [{serviceAccountToken: {path: token}},
    {configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}}]}}]`), "check", "--details", "--to", "eci", "-")
	assert.Regexp(t, `default/p +ok +<stdin>`, got.stdout)
	assert.NotContains(t, got.stdout, "token was not given", "no input can hold a token")
}

func TestCheckPrintsOnlyThePartAskedFor(t *testing.T) {
	show := func(flags ...string) string {
		got := invoke("", append(append([]string{"check", "--to", "eci"}, flags...), examples+"agent.yaml", examples+"hello.yaml")...)
		require.Equal(t, exitRefused, got.code, got.stderr)
		return got.stdout
	}
	assert.Regexp(t, `^POD .*\ndefault/agent .*\ndefault/hello .*\n$`, show("--table"))

	refusals := show("--refusals")
	assert.Contains(t, refusals, "spec.hostPID")
	assert.NotRegexp(t, "hello|dropped|approximated|POD", refusals)
	assert.NotRegexp(t, "hello|dropped|approximated", show("--refusals", "-o", "json"))

	summary := show("--summary", "--allow", "spec.hostIPC")
	assert.Regexp(t, `spec.hostPID +Unsupported +1\n`, summary)
	_, block, found := strings.Cut(summary, "\n#")
	require.True(t, found)
	assert.Contains(t, block, "spec.hostIPC", "what is waived already stays so")
	pasted := writeFile(t, "config.yaml", "#"+block)
	assert.Equal(t, exitOK, invoke("", "check", "--to", "eci", "--config", pasted, examples+"agent.yaml").code)
}
