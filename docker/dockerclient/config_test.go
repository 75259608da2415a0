package dockerclient_test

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
	"github.com/podbridge/podbridge/docker/dockerclient"
	"github.com/podbridge/podbridge/docker/dockertest"
)

type environment map[string]string

func (e environment) get(name string) string { return e[name] }

// capacity needs DOCKER_HOST in env, so that no default address is ever used.
func capacity(t *testing.T, env environment) (v1.ResourceList, error) {
	require.NotEmpty(t, env["DOCKER_HOST"])
	cfg, err := dockerclient.ConfigFromEnv(env.get)
	require.NoError(t, err)
	cfg.Retry.Attempts, cfg.Capacity = 1, v1.ResourceList{v1.ResourcePods: resource.MustParse("7")}
	c, err := dockerclient.New(cfg)
	require.NoError(t, err)
	defer c.Close()
	return c.Capacity(t.Context())
}

func TestUnixSocket(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	web := httptest.NewUnstartedServer(dockertest.New(dockertest.Options{}))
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
	web := httptest.NewTLSServer(dockertest.New(dockertest.Options{}))
	defer web.Close()
	_, err := capacity(t, environment{"DOCKER_HOST": web.URL})
	require.ErrorIs(t, err, podbridge.ErrDenied)

	env := environment{"DOCKER_HOST": "tcp://" + web.Listener.Addr().String(), "DOCKER_CERT_PATH": t.TempDir()}
	_, err = dockerclient.ConfigFromEnv(env.get)
	require.ErrorContains(t, err, "DOCKER_CERT_PATH")
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw})
	require.NoError(t, os.WriteFile(filepath.Join(env["DOCKER_CERT_PATH"], "ca.pem"), ca, 0o600))
	_, err = capacity(t, env)
	assert.NoError(t, err)
}

// New contacts nothing, and these clients are never used.
func TestAddresses(t *testing.T) {
	for _, host := range []string{"", "localhost:2375", "ssh://example.com", "unix://", "tcp://", "https://user:hunter2@example.com", "tcp://[bad"} {
		_, err := dockerclient.New(dockerclient.Config{Host: host})
		require.ErrorIs(t, err, podbridge.ErrInvalid, host)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	c, err := dockerclient.New(dockerclient.Config{Host: "tcp://example.com/prefix"})
	require.NoError(t, err)
	assert.Contains(t, c.String(), "tcp://example.com:2375/prefix")
}
