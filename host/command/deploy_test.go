package command

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestTheDeploymentsFlagsAndSettingsAreValid(t *testing.T) {
	file, err := os.Open("../../deploy/deployment.yaml")
	require.NoError(t, err)
	defer file.Close()
	var config v1.ConfigMap
	var deployment appsv1.Deployment
	documents := yaml.NewYAMLToJSONDecoder(file)
	require.NoError(t, documents.Decode(&config))
	require.NoError(t, documents.Decode(&deployment))
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config.Data["config.yaml"]), 0o600))

	args := deployment.Spec.Template.Spec.Containers[0].Args
	for i := range args {
		args[i] = strings.NewReplacer("$(POD_IP)", "192.0.2.1", "/etc/podbridge", dir).Replace(args[i])
	}
	o, err := parseOptions(args)
	require.NoError(t, err)
	assert.True(t, o.asNode, "its account has no rights of its own")
}
