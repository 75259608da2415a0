package nomad

import (
	"encoding/base64"
	"path"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/nomad/internal/podjob"
	"github.com/podbridge/podbridge/plan"
)

const (
	// privateRoom is what files may fill of a task's private directory of 1 MiB. The
	// rest is for its env.
	privateRoom = 640 << 10
	// publishedRoom is what they may fill of the setup task's 1 MiB, which holds the first
	// files, the current ones and, while they are replaced, the next.
	publishedRoom = 300 << 10
	pageSize      = 4 << 10
)

// placeFiles settles how each volume of files is kept fresh. The token that every pod has
// follows a Variable, which costs no task. Other volumes can gain and lose keys, which templates
// can't follow, so the helper replaces those.
func (x *translator) placeFiles() {
	if !x.duties.Has(podbridge.DutyFiles) {
		return
	}
	whole := map[*plan.Volume]bool{}
	for _, c := range x.all {
		for _, m := range c.Mounts {
			whole[m.Volume] = whole[m.Volume] || !m.SubPath.Set()
		}
	}
	var token *plan.Volume
	for _, v := range x.p.Volumes {
		switch {
		case v.Files == nil || !whole[v]:
		case v.Field.IsNodeScope() && token == nil:
			token = v
		default:
			x.publish(v)
		}
	}
	switch {
	case token == nil:
	case x.cfg.UnlimitedRetries:
		x.token, x.job.Meta[podjob.MetaToken] = token, token.Name
		for i := range token.Files.List {
			x.secrets.putBesideGate(podjob.RenewedItem(&token.Files.List[i]))
		}
	case len(x.published) > 0:
		x.publish(token)
	default:
		x.t.Approximate(token.Field, podbridge.CodeNotRenewed,
			"The service account's token is not renewed, and by default lasts a year. The operator can give the machines' nomad_retry 0 attempts, and set unlimitedRetries.")
	}
}

// publish has the setup task lay a volume out as a kubelet does.
func (x *translator) publish(v *plan.Volume) {
	setup, files := x.setup(0), v.Files.List
	root, mode := onDisk, int32(0o777)
	if setup.keepsInMemory(v, files, publishedRoom) {
		root, mode = inMemory, tmpfsMode
	}
	first, dir := root+"first/"+v.Name, root+"volumes/"+v.Name
	for i := range files {
		setup.renderFile(v, &files[i], path.Join(first[1:], files[i].Path))
	}
	x.makeVolume(v, dir, mode)
	setup.run(v.Field, "files", dir, first)
	if x.published == nil {
		x.published = map[*plan.Volume]string{}
	}
	x.published[v] = dir
	x.addToList(podjob.MetaFiles, dir)
	x.secrets.putBesideGate(podjob.DigestItem(v))
}

// mountFiles mounts a volume of files. Files that never change are rendered for this task alone,
// outside the directories that Nomad shows to the container, which could otherwise write to them,
// or swap one for a link that Docker would follow on the machine at the next start.
func (k *task) mountFiles(m *plan.Mount) {
	v, inner := m.Volume, k.mountsInside(m)
	if dir := k.published[v]; dir != "" && !m.SubPath.Set() {
		for _, in := range inner {
			k.setup(0).run(in.Field, "point", dir+in.Path[len(m.Path):], mountPointKind(in))
		}
		k.mount(m, "bind", setupSource(dir))
		return
	}
	files, source := m.Files(), path.Join("files", v.Name, m.SubPath.Take(k.t))
	for i := range v.Files.List {
		// A file outside the subPath needs no mode or owner. Only a mode of 0 could go wrong in another mount.
		if file := &v.Files.List[i]; m.SubPath.Set() && file.Mode.Value != 0 {
			k.t.Done(file.Mode.Field, file.Owner.Field)
		}
	}
	if len(files) != 1 || files[0].Path != "." {
		k.t.Approximate(m.Field.NodeScope(), podbridge.CodeDiffers,
			"Where Nomad itself renders a volume, it has no ..data link, and its directories have the mode 0755 and the owner root, whatever the fsGroup.")
	}
	if len(files) == 0 && len(inner) == 0 {
		k.bind(m, "empty")
		return
	}
	if k.keepsInMemory(v, files, privateRoom) {
		source = privateDir + source
	}
	for i := range files {
		k.renderFile(v, &files[i], path.Join(source, files[i].Path))
	}
	for _, in := range inner {
		k.renderMountPoint(files, source, in.Path[len(m.Path)+1:], in)
	}
	k.mount(m, "bind", source)
}

// mountsInside returns the mounts that need a mount point in m. Docker can't make one, since
// m is read-only by then.
func (k *task) mountsInside(m *plan.Mount) []*plan.Mount {
	if k.mountsByOuter == nil {
		k.mountsByOuter = map[*plan.Mount][]*plan.Mount{}
		for i := range k.c.Mounts {
			outer := k.mountAbove(k.c.Mounts[i].Path)
			k.mountsByOuter[outer] = append(k.mountsByOuter[outer], &k.c.Mounts[i])
		}
	}
	return k.mountsByOuter[m]
}

// mountPointKind returns "file" or "directory".
func mountPointKind(m *plan.Mount) string {
	if m.Volume.Files != nil {
		if files := m.Files(); len(files) == 1 && files[0].Path == "." {
			return "file"
		}
	}
	kinds := []v1.HostPathType{v1.HostPathFile, v1.HostPathFileOrCreate, v1.HostPathSocket, v1.HostPathCharDev, v1.HostPathBlockDev}
	if host := m.Volume.HostPath; host != nil && slices.Contains(kinds, host.Type.Value) {
		return "file"
	}
	return "directory"
}

// renderMountPoint makes a mount point among rendered files, unless one of them is in its place.
// Nomad makes a directory only for a file in it, which the inner mount hides.
func (k *task) renderMountPoint(files []plan.File, source, at string, inner *plan.Mount) {
	if slices.ContainsFunc(files, func(f plan.File) bool {
		return f.Path == "." || strings.HasPrefix(at+"/", f.Path+"/") || strings.HasPrefix(f.Path, at+"/")
	}) {
		return
	}
	if mountPointKind(inner) == "directory" {
		at += "/.mount-point"
	}
	k.renderFile(inner.Volume, &plan.File{Field: inner.Field}, path.Join(source, at))
}

// keepsInMemory reports whether files go in a directory in memory, which Nomad's file API does
// not serve: those that a kubelet keeps there, if they fit and need not be executed.
func (k *task) keepsInMemory(v *plan.Volume, files []plan.File, room int) bool {
	f := v.Field
	size, secret, executable := 0, false, false
	for i := range files {
		size += len(files[i].Content.Reveal()) + pageSize
		secret = secret || files[i].Content.Secret()
		executable = executable || files[i].Mode.Value&0o111 != 0
	}
	const exposed = ", so they would be on the machine's disk, where all with Nomad's read-fs can read them. "
	// The token that every pod has can't be refused. The rooms leave enough for it.
	fits := k.memoryBytes+size <= room || v.Field.IsNodeScope()
	switch {
	case !secret && v.Kind == "configMap":
	case fits && !executable:
		k.memoryBytes += size
		k.t.Approximate(f.NodeScope(), podbridge.CodeDiffers, "Files that Nomad keeps in memory are mounted noexec.")
		return true
	case secret && executable:
		k.t.Refuse(f, podbridge.CodeSecretExposed, "Nomad executes no files from memory"+exposed+"Use a mode without execute bits.")
	case secret:
		k.t.Refuse(f, podbridge.CodeSecretExposed, "The files don't fit in the task's 1 MiB in memory"+exposed+"Mount fewer.")
	default:
		k.t.Approximate(f, podbridge.CodeDiffers, "The files are executable or large, so they are on the machine's disk and not in memory.")
	}
	return false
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
		template.Uid, template.Gid, mode = ptr.To(int(owner.UID)), ptr.To(int(owner.GID)), owner.Mode
	}
	// Nomad takes a mode of 0 for none, so that one is left over.
	if mode != 0 {
		k.t.Done(file.Mode.Field)
		template.Perms = ptr.To("0" + strconv.FormatInt(int64(mode), 8))
	}
}

// content returns a template that renders to a file's bytes, none of which are read as
// template text.
func (k *task) content(v *plan.Volume, file *plan.File) string {
	data := file.Content.Reveal()
	if data == "" {
		return `{{ "" }}`
	}
	if v == k.token && file.Path != "." {
		item, _ := podjob.RenewedItem(file)
		return k.secrets.template(secretRef{gateStore, item})
	}
	if file.Content.Secret() {
		if ref, ok := k.secrets.put(v.Name+"_"+file.Path, data); ok {
			return k.secrets.template(ref)
		}
	}
	embedded := `{{ base64Decode "` + base64.StdEncoding.EncodeToString([]byte(data)) + `" }}`
	if file.Content.Secret() {
		return k.expose(file.Field, noRoomForSecret, embedded)
	}
	return embedded
}
