package settings_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/settings"
)

func TestTheFileIsLaidOverWhatIsSetAlready(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(path, []byte("node: {name: from-file}"), 0o600))
	var file settings.File
	file.Node.Name, file.Node.Cluster = "from-env", "from-env"
	require.NoError(t, file.Read(path))
	assert.Equal(t, "from-file", file.Node.Name)
	assert.Equal(t, "from-env", file.Node.Cluster)
}

// A back end's new setting needs no code here, as long as it follows these rules.
func TestEverySettingCanBeWritten(t *testing.T) {
	var visit func(path string, of reflect.Type)
	visit = func(path string, of reflect.Type) {
		for of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice || of.Kind() == reflect.Map {
			of = of.Elem()
		}
		assert.NotEqual(t, reflect.TypeFor[time.Duration](), of, "%s would be in nanoseconds; use metav1.Duration", path)
		assert.NotContains(t, []reflect.Kind{reflect.Func, reflect.Chan}, of.Kind(), "%s needs the json tag -", path)
		if of.Kind() != reflect.Struct || !strings.Contains(of.PkgPath(), "/podbridge") {
			return
		}
		for i := range of.NumField() {
			f := of.Field(i)
			if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); f.IsExported() && name != "-" {
				assert.True(t, name != "" || f.Anonymous, "%s.%s needs a json tag", path, f.Name)
				visit(path+"."+name, f.Type)
			}
		}
	}
	visit("", reflect.TypeFor[settings.File]())
}
