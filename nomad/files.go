package nomad

import (
	"encoding/base64"
	"path"
	"strconv"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

const (
	// privateRoom is what files may fill of a task's private directory of 1 MiB. The
	// rest is for its env.
	privateRoom = 640 << 10
	pageSize    = 4 << 10
)

// mountFiles renders a mount's files and mounts them. They are kept out of the
// directories that Nomad shows to the container, which could otherwise write to them, or
// swap one for a link that Docker would follow on the machine at the next start.
func (k *task) mountFiles(m *plan.Mount) {
	files, inVolume := m.Files(), path.Join("files", m.Volume.Name, m.SubPath.Take(k.t))
	if len(files) == 0 {
		k.bind(m, "empty")
		return
	}
	source := k.filesRoot(m, files) + inVolume
	for i := range files {
		k.renderFile(m.Volume, &files[i], path.Join(source, files[i].Path))
	}
	k.mount(m, "bind", source)
}

// filesRoot returns the directory in memory for files that hold a secret, if they fit.
func (k *task) filesRoot(m *plan.Mount, files []plan.File) string {
	size, secret := 0, false
	for i := range files {
		size += len(files[i].Content.Reveal()) + pageSize
		secret = secret || files[i].Content.Secret()
	}
	if !secret {
		return ""
	}
	if k.privateBytes+size > privateRoom {
		k.t.Approximate(m.Field, podbridge.CodeSecretExposed,
			"The files don't fit in the task's 1 MiB in memory, so they are on the machine's disk, where all with Nomad's read-fs can read them. Mount fewer.")
		return ""
	}
	k.privateBytes += size
	return privateDir
}

func (k *task) renderFile(v *plan.Volume, file *plan.File, at string) {
	if k.rendered[at] {
		return
	}
	if k.rendered == nil {
		k.rendered = map[string]bool{}
	}
	k.rendered[at] = true
	k.checkUTF8(file.Field, at)
	template := k.render(k.uninterpolated(at), k.content(v, file))
	mode := file.Mode.Value
	if file.Owner.Set() {
		owner := file.Owner.Take(k.t)
		template.Uid, template.Gid, mode = new(int(owner.UID)), new(int(owner.GID)), owner.Mode
	}
	// Nomad takes a mode of 0 for none, so that one is left over.
	if mode != 0 {
		k.t.Done(file.Mode.Field)
		template.Perms = new("0" + strconv.FormatInt(int64(mode), 8))
	}
}

// content returns a template that renders to a file's bytes, none of which are read as
// template text.
func (k *task) content(v *plan.Volume, file *plan.File) string {
	data := file.Content.Reveal()
	if data == "" {
		return `{{ "" }}`
	}
	if file.Content.Secret() {
		if ref, ok := k.vault.put(v.Name+"_"+file.Path, data); ok {
			return k.vault.with(ref.shelf) + "{{ " + ref.expression() + " }}{{ end }}"
		}
	}
	embedded := `{{ base64Decode "` + base64.StdEncoding.EncodeToString([]byte(data)) + `" }}`
	if file.Content.Secret() {
		return k.expose(file.Field, noRoomForSecret, embedded)
	}
	return embedded
}
