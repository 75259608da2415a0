package lab

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	registryv1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/require"
)

// Image describes an image to make.
type Image struct {
	// Layers are folders, the lowest first. All their files will belong to root.
	Layers          []string
	User            string
	Entrypoint, Cmd []string
}

// BusyboxLayer returns the folder that the Busybox image is made of.
func BusyboxLayer() string {
	return filepath.Join(os.Getenv("PODBRIDGE_TOOLS"), "lab", "images", "busybox")
}

// PushImage puts an image in the registry, and has Docker pull it. Doing so again with the same files costs next to nothing.
func (l *Lab) PushImage(t testing.TB, image string, spec Image) {
	t.Helper()
	Push(t, image, spec)
	require.NoError(t, l.Pull(image))
}

// Push puts an image in the registry, under a name on Docker Hub, registry.k8s.io or registry.lab.
func Push(t testing.TB, image string, spec Image) {
	t.Helper()
	made, err := spec.build()
	require.NoError(t, err)
	tag, err := name.NewTag(image)
	require.NoError(t, err)
	target, err := name.NewTag(Registry + "/" + tag.RepositoryStr() + ":" + tag.TagStr())
	require.NoError(t, err)
	require.NoError(t, remote.Write(target, made, remote.WithContext(t.Context())))
}

// Pull has Docker pull an image.
func (l *Lab) Pull(image string) error {
	resp, err := http.Post(l.dockerURL()+"/images/create?fromImage="+url.QueryEscape(image), "", nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	progress, err := io.ReadAll(resp.Body)
	if err == nil && !bytes.Contains(progress, []byte("Status: ")) {
		err = fmt.Errorf("the engine did not pull %s: %s", image, progress)
	}
	return err
}

func (spec Image) build() (registryv1.Image, error) {
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(image, &registryv1.ConfigFile{
		OS: "linux", Architecture: "amd64", RootFS: registryv1.RootFS{Type: "layers"},
		Config: registryv1.Config{User: spec.User, Entrypoint: spec.Entrypoint, Cmd: spec.Cmd, Env: []string{"PATH=/usr/local/bin:/usr/bin:/bin"}},
	})
	if err != nil {
		return nil, err
	}
	for _, dir := range spec.Layers {
		archive, err := tarOf(dir)
		if err != nil {
			return nil, err
		}
		// Unpacking a compressed layer would cost the guest more than reading a longer one.
		image, err = mutate.AppendLayers(image, static.NewLayer(archive, types.OCIUncompressedLayer))
		if err != nil {
			return nil, err
		}
	}
	return image, nil
}

// tarOf leaves out owners and times, so that the same files always make the same layer.
func tarOf(dir string) ([]byte, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		full, err := tar.FileInfoHeader(info, "")
		if err != nil {
			return err
		}
		header := &tar.Header{Name: path, Typeflag: full.Typeflag, Mode: full.Mode, Size: full.Size}
		var data []byte
		switch header.Typeflag {
		case tar.TypeSymlink:
			header.Linkname, err = os.Readlink(filepath.Join(dir, path))
		case tar.TypeReg:
			data, err = os.ReadFile(filepath.Join(dir, path))
		}
		if err != nil {
			return err
		}
		if err := w.WriteHeader(header); err != nil {
			return err
		}
		_, err = w.Write(data)
		return err
	})
	if err != nil {
		return nil, err
	}
	err = w.Close()
	return archive.Bytes(), err
}
