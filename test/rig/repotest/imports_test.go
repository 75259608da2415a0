package repotest

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/podbridge/podbridge"
	root   = "../../.."
)

type pkg struct {
	ImportPath, Dir        string
	GoFiles, Imports, Deps []string
}

var listing = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "list", "-C", root, "-json=ImportPath,Dir,GoFiles,Imports,Deps", "./...").Output()
})

// packages returns the module's packages by their directory; the root's is "".
func packages(t *testing.T) map[string]pkg {
	out, err := listing()
	require.NoError(t, err)
	all := map[string]pkg{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p pkg
		require.NoError(t, decoder.Decode(&p))
		name, _ := own(p.ImportPath)
		all[name] = p
	}
	return all
}

func own(importPath string) (string, bool) {
	name, ok := strings.CutPrefix(importPath, module)
	return strings.TrimPrefix(name, "/"), ok
}

func under(path string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return path == prefix || strings.HasPrefix(path, prefix+"/") })
}

func TestABackEndLinksNoOthersSDK(t *testing.T) {
	sdks := map[string]string{
		"eci": "github.com/aliyun", "zun": "github.com/gophercloud", "nomad": "github.com/hashicorp/nomad", "docker": "github.com/docker/docker",
	}
	for name, p := range packages(t) {
		for _, dep := range p.Deps {
			assert.False(t, under(dep, "k8s.io/client-go", "github.com/virtual-kubelet"), "%s links %s", name, dep)
			for backEnd, sdk := range sdks {
				// Hyper.sh spoke a dialect of Docker's API, so the two share a runtime.
				if under(dep, sdk, module+"/"+backEnd) && (backEnd != "docker" || !under(name, "hyper", "internal/engine")) {
					assert.True(t, under(name, backEnd, "translate", "cmd", "examples", "settings", "test/rig"), "%s links %s", name, dep)
				}
			}
		}
	}
}

func TestLayers(t *testing.T) {
	adapter := []string{"", "plan", "status"}
	all := packages(t)
	for name, allowed := range map[string][]string{
		"": nil, "plan": {""}, "status": {""}, "backend": adapter, "manifest": {"", "plan"},
		"eci": adapter, "zun": adapter, "nomad": adapter, "docker": adapter, "hyper": append(adapter, "docker"),
		"translate":   {"", "plan", "status", "eci", "zun", "nomad", "docker", "hyper"},
		"provider":    {"", "plan", "status", "backend"},
		"web":         {"", "plan", "status", "backend"},
		"conformance": {"", "plan", "status", "backend", "manifest", "provider"},
		// A stand-in shares nothing with the encoder that it checks.
		"eci/ecitest": {""}, "zun/zuntest": {""}, "docker/dockertest": {""},
	} {
		require.Contains(t, all, name)
		for _, dep := range all[name].Deps {
			if dep, ok := own(dep); ok && !strings.Contains(dep, "internal/") {
				assert.Contains(t, allowed, dep, "%s builds on it", name)
			}
		}
	}
}

// The pure packages are translate and all of this module that it links.
func TestPurity(t *testing.T) {
	all := packages(t)
	for _, dep := range append(all["translate"].Deps, module+"/translate") {
		name, ok := own(dep)
		if !ok {
			continue
		}
		p := all[name]
		for _, imported := range p.Imports {
			assert.False(t, under(imported, "os", "log", "syscall", "math/rand", "crypto/rand", "net/http", "k8s.io/klog", "sync/atomic"), "%s imports %s", name, imported)
		}
		for _, file := range p.GoFiles {
			checkPure(t, filepath.Join(p.Dir, file))
		}
	}
}

func checkPure(t *testing.T, path string) {
	impure := strings.Fields(`time.Now time.Since time.Until time.Sleep time.After time.Local metav1.Now
		fmt.Print fmt.Printf fmt.Println net.Dial net.Listen net.LookupHost net.LookupIP`)
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, nil, 0)
	require.NoError(t, err)
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.GoStmt:
			assert.Fail(t, "a pure package starts a goroutine", files.Position(node.Pos()))
		case *ast.SelectorExpr:
			if x, ok := node.X.(*ast.Ident); ok {
				assert.NotContains(t, impure, x.Name+"."+node.Sel.Name, files.Position(node.Pos()))
			}
		}
	}
}

func TestOnlyTestsBuildOnTheRigs(t *testing.T) {
	for name, p := range packages(t) {
		for _, dep := range p.Deps {
			assert.False(t, under(dep, module+"/test/rig") && !under(name, "test/rig"), "%s links %s", name, dep)
		}
	}
}
