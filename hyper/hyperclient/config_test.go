package hyperclient_test

import (
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/hyper/hyperclient"
	"github.com/podbridge/podbridge/hyper/hypertest"
)

type environment map[string]string

func (e environment) get(name string) string { return e[name] }

// capacity needs DOCKER_HOST in env, so that no default address is ever used.
func capacity(t *testing.T, env environment) (v1.ResourceList, error) {
	require.NotEmpty(t, env["DOCKER_HOST"])
	cfg, err := hyperclient.ConfigFromEnv(env.get)
	require.NoError(t, err)
	cfg.Retry.Attempts, cfg.Capacity = 1, v1.ResourceList{v1.ResourcePods: resource.MustParse("7")}
	c, err := hyperclient.New(cfg)
	require.NoError(t, err)
	defer c.Close()
	return c.Capacity(t.Context())
}

func TestUnixSocket(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	web := httptest.NewUnstartedServer(hypertest.New(hypertest.Options{}))
	_ = web.Listener.Close()
	web.Listener = listener
	web.Start()
	defer web.Close()
	got, err := capacity(t, environment{"DOCKER_HOST": "unix://" + socket})
	require.NoError(t, err)
	assert.Equal(t, "8 32Gi 7", fmt.Sprint(got.Cpu(), got.Memory(), got.Pods()))

	_, err = capacity(t, environment{"DOCKER_HOST": "unix://" + socket, "DOCKER_API_VERSION": "1.99"})
	assert.ErrorContains(t, err, "too new", "a version that is set is not negotiated")
}

func TestTLS(t *testing.T) {
	web := httptest.NewTLSServer(hypertest.New(hypertest.Options{}))
	defer web.Close()
	_, err := capacity(t, environment{"DOCKER_HOST": web.URL})
	require.ErrorIs(t, err, podbridge.ErrDenied)

	env := environment{"DOCKER_HOST": "tcp://" + web.Listener.Addr().String(), "DOCKER_CERT_PATH": t.TempDir()}
	_, err = hyperclient.ConfigFromEnv(env.get)
	require.ErrorContains(t, err, "DOCKER_CERT_PATH")
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw})
	require.NoError(t, os.WriteFile(filepath.Join(env["DOCKER_CERT_PATH"], "ca.pem"), ca, 0o600))
	_, err = capacity(t, env)
	assert.NoError(t, err)
}

// New contacts nothing, and these clients are never used.
func TestAddresses(t *testing.T) {
	for _, host := range []string{"", "localhost:2375", "ssh://example.com", "unix://", "tcp://", "https://user:hunter2@example.com", "tcp://[bad"} {
		_, err := hyperclient.New(hyperclient.Config{Host: host})
		require.ErrorIs(t, err, podbridge.ErrInvalid, host)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	c, err := hyperclient.New(hyperclient.Config{Host: "tcp://example.com/prefix"})
	require.NoError(t, err)
	assert.Contains(t, c.String(), "tcp://example.com:2375/prefix")
}

func TestHyperShSettings(t *testing.T) {
	env := environment{"HYPERSH_ACCESS_KEY": "ak", "HYPERSH_SECRET_KEY": "hunter2", "HYPERSH_REGION": "eu-central-1", "HYPERSH_INSTANCE_TYPE": "m1"}
	cfg, err := hyperclient.HyperShConfigFromEnv(env.get)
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

func TestHyperShCapacity(t *testing.T) {
	got, err := standIn(t, hypertest.Options{HyperSh: account()}, nil).Capacity(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "20 100Gi 20", fmt.Sprint(got.Cpu(), got.Memory(), got.Pods()))
}
