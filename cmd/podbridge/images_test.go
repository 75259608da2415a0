package main

import (
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	imagev1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestImagesAreAssumedUnlessTheyAreLookedUp(t *testing.T) {
	mirror := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(mirror.Close)
	for tag, user := range map[string]string{"root": "", "user": "1000"} {
		image, err := mutate.ConfigFile(empty.Image, &imagev1.ConfigFile{OS: "linux", Architecture: "amd64", Config: imagev1.Config{User: user}})
		require.NoError(t, err)
		at, err := name.ParseReference(mirror.Listener.Addr().String() + "/team/app:" + tag)
		require.NoError(t, err)
		require.NoError(t, remote.Write(at, image))
	}
	config := writeFile(t, "config.yaml", `registryMirrors: {"*": [`+mirror.URL+`]}`)
	run := func(tag string, args ...string) outcome {
		text := pod("", "securityContext: {runAsNonRoot: true}\n  initContainers: [{name: i, image: 'example.com/team/app:"+tag+"'}]")
		return invoke(text, append(args, "--to", "eci", "--config", config, "-")...)
	}

	assumed := run("root", "check", "--details")
	assert.Equal(t, exitOK, assumed.code)
	assert.Contains(t, assumed.stdout, "(Assumed)")

	root := run("root", "check", "--look-up-images")
	assert.Equal(t, exitRefused, root.code)
	assert.Contains(t, root.stdout, "root")

	user := run("user", "translate", "--look-up-images")
	assert.Equal(t, exitOK, user.code, user.stderr)
	assert.Contains(t, user.stdout, "example.com/team/app@sha256:", "what was checked is what runs")

	absent := run("absent", "check", "--details", "--look-up-images")
	assert.Contains(t, absent.stdout, "(Assumed)")
	assert.Equal(t, 1, strings.Count(absent.stderr, "warning: <stdin>:11: "), absent.stderr)
}
