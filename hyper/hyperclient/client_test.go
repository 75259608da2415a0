package hyperclient_test

import (
	"fmt"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/hyper/hyperclient"
	"github.com/podbridge/podbridge/hyper/hypertest"
)

func TestHyperShSettings(t *testing.T) {
	env := map[string]string{"HYPERSH_ACCESS_KEY": "ak", "HYPERSH_SECRET_KEY": "hunter2", "HYPERSH_REGION": "eu-central-1", "HYPERSH_INSTANCE_TYPE": "m1"}
	cfg, err := hyperclient.HyperShConfigFromEnv(func(name string) string { return env[name] })
	require.NoError(t, err)
	assert.Equal(t, hyper.Config{Dialect: hyper.HyperSh, DefaultSize: "m1"}, cfg.Translate)
	c, err := hyperclient.New(cfg)
	require.NoError(t, err)
	assert.Contains(t, c.String(), "eu-central-1.hyper.sh")
	assert.NotContains(t, fmt.Sprintf("%v %+[1]v %#[1]v %[2]v %+[2]v %#[2]v", cfg, c), "hunter2")

	for name, value := range map[string]string{"HYPERSH_INSTANCE_TYPE": "huge", "HYPERSH_SECRET_KEY": ""} {
		_, err := hyperclient.HyperShConfigFromEnv(func(key string) string {
			if key == name {
				return value
			}
			return env[key]
		})
		assert.ErrorContains(t, err, name)
	}
}

func TestSettingsWithoutTheDialectAreForDocker(t *testing.T) {
	engine := httptest.NewServer(hypertest.New(hypertest.Options{}))
	defer engine.Close()
	cfg, err := hyperclient.ConfigFromEnv(func(name string) string { return map[string]string{"DOCKER_HOST": engine.URL}[name] })
	require.NoError(t, err)
	c, err := hyperclient.New(cfg)
	require.NoError(t, err)
	defer c.Close()
	capacity, err := c.Capacity(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 110, capacity.Pods().Value())
}
