package repotest

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podbridge/podbridge/test/rig/manual"
)

// A rule says what becomes of the manual's commands that match its pattern. Either a test or
// a script runs them, or whyNot says why none can. The first rule that matches counts.
type rule struct{ page, pattern, runBy, whyNot string }

var rules = []rule{
	{pattern: `go run \./cmd/podbridge `, runBy: "TestTheManualsCommandsInACheckout"},
	{pattern: `go run \S+/web/brokercheck@latest `, runBy: "TestTheManualsCommand"},
	{pattern: `go (mod init \S+|mod tidy|get \S+/(translate|host)|install (-tags grpcnotrace )?\S+@latest|run \.|test)$`, runBy: "scripts/check-consumer"},
	{pattern: `go test \./\.\.\.$|make (test|lint)$|scripts/lab run `, runBy: ".ci/run"},
	{pattern: `scripts/release `, runBy: "scripts/check-consumer"},
	{page: "docs/deploying.md", pattern: `podbridge-kubelet --backend docker --node virtual-1$|kubectl (apply -f -$|.*hello$)`, runBy: "TestE2ELabFirstPod"},

	// TestTheManualsFlagsAreValid and TestE2ETheManualsKubectlFlags check the flags of these two.
	{pattern: `podbridge-kubelet `, whyNot: "it needs the reader's own server or cloud account"},
	{pattern: `kubectl `, whyNot: "it needs the reader's own cluster, and images in the reader's registry"},
	{pattern: `docker (build|push) `, whyNot: "it pulls base images from a public registry, or pushes to one"},
	{pattern: `make live `, whyNot: "it needs a cloud account, and costs money"},
	{pattern: `make (differential|record-kubelet|(node-)?conformance|e2e-network)\b|scripts/cluster `, whyNot: "it takes too long for CI"},
	{pattern: `make bench|go test .*-bench `, whyNot: "a benchmark takes minutes, and needs a quiet machine"},
	{pattern: `scripts/lab (up|down|sh)\b`, whyNot: "it would disturb the lab that the other tests share"},
}

func TestEveryCommandIsRunOrChecked(t *testing.T) {
	tests := sources(t, `_test\.go$`)
	for _, c := range manual.Commands(t) {
		checkNames(t, tests, c)
		i := slices.IndexFunc(rules, func(r rule) bool {
			return (r.page == "" || r.page == c.Block.Page) && regexp.MustCompile("^(?:"+r.pattern+")").MatchString(c.String())
		})
		switch {
		case i < 0:
			t.Errorf("%s: no rule says what runs %q", c.Block, c)
		case rules[i].whyNot != "":
			t.Logf("%s: %q is only checked, since %s", c.Block, c, rules[i].whyNot)
		default:
			assert.True(t, exists(rules[i].runBy) || strings.Contains(tests, "func "+rules[i].runBy+"("), "there is no %s", rules[i].runBy)
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(filepath.Join(root, path))
	return err == nil
}

// checkNames requires the files, packages, tests, targets and verbs that a command names.
func checkNames(t *testing.T, tests string, c manual.Command) {
	program := c.Args[0]
	for i, arg := range c.Args[1:] {
		var found bool
		variable, _, isVariable := strings.Cut(arg, "=")
		switch flag := c.Args[i]; {
		case arg == "-" && flag == "-f":
			found = c.Stdin != ""
			checkManifest(t, c.Block.String(), c.Stdin)
		case flag == "-f", flag == "--patch-file", strings.HasPrefix(arg, "./"), strings.HasPrefix(arg, "examples/"):
			found = exists(strings.TrimSuffix(arg, "..."))
		case strings.HasPrefix(arg, module):
			found = exists(strings.TrimSuffix(strings.TrimPrefix(arg, module), "@latest"))
		case flag == "-run" && arg != "^$", flag == "-bench":
			found = regexp.MustCompile(`func (Test|Benchmark)?` + arg).MatchString(tests)
		case program == "make" && isVariable:
			found = strings.Contains(manual.Read(t, "Makefile"), variable)
		case program == "make":
			found = isTarget(t, arg)
		case strings.HasPrefix(program, "scripts/") && i == 0 && program != "scripts/release":
			found = regexp.MustCompile(`(?m)^#\s+` + program + ` (\w+ \| )?` + arg + `\b`).MatchString(manual.Read(t, program))
		default:
			continue
		}
		assert.True(t, found, "%s: %q names %s, which does not exist", c.Block, c, arg)
	}
}

func isTarget(t *testing.T, name string) bool {
	return strings.Contains(manual.Read(t, "Makefile"), "\n"+name+":")
}

func TestTheTargetsInTheProseExist(t *testing.T) {
	target := regexp.MustCompile("`make ([\\w-]+)")
	for _, page := range manual.Pages(t) {
		for _, match := range target.FindAllStringSubmatch(manual.Prose(t, page), -1) {
			assert.True(t, isTarget(t, match[1]), "%s: there is no make %s", page, match[1])
		}
	}
}
