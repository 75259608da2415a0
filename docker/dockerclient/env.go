package dockerclient

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/docker/docker/client"
	"github.com/docker/go-connections/tlsconfig"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/docker"
)

// ConfigFromEnv returns the settings for a Docker Engine, from the variables that
// the docker command reads (DOCKER_HOST, DOCKER_API_VERSION, DOCKER_CERT_PATH,
// DOCKER_TLS_VERIFY), PODBRIDGE_DOCKER_SANDBOX_IMAGE and PODBRIDGE_DOCKER_NETWORK.
// Without DOCKER_HOST it names the local engine. The certificate of an engine that
// is reached over TLS is always verified.
func ConfigFromEnv(getenv func(string) string) (Config, error) {
	cfg := Config{
		Host: cmp.Or(getenv(client.EnvOverrideHost), client.DefaultDockerHost),
		Translate: docker.Config{
			APIVersion:   strings.TrimPrefix(getenv(client.EnvOverrideAPIVersion), "v"),
			SandboxImage: getenv("PODBRIDGE_DOCKER_SANDBOX_IMAGE"),
			Network:      getenv("PODBRIDGE_DOCKER_NETWORK"),
		},
	}
	dir := getenv(client.EnvOverrideCertPath)
	if dir == "" && getenv(client.EnvTLSVerify) != "" {
		dir = cmp.Or(getenv("DOCKER_CONFIG"), filepath.Join(getenv("HOME"), ".docker"))
	}
	if dir == "" {
		return cfg, nil
	}
	options := tlsconfig.Options{CAFile: filepath.Join(dir, "ca.pem"), ExclusiveRootPools: true}
	if _, err := os.Stat(filepath.Join(dir, "cert.pem")); err == nil {
		options.CertFile, options.KeyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	}
	var err error
	cfg.TLS, err = tlsconfig.Client(options)
	if err != nil {
		return Config{}, podbridge.Errorf(podbridge.ErrInvalid, "%s: %w", client.EnvOverrideCertPath, err)
	}
	return cfg, nil
}
