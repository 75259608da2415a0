package eci

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
)

// The FlexVolume drivers that ECI has.
const (
	flexDisk = "alicloud/disk"
	flexNAS  = "alicloud/nas"
	flexOSS  = "alicloud/oss"
)

// driver returns a FlexVolume of ECI's, or a CSI volume that one of those or NFS can mount.
func (b *builder) driver(v *plan.Volume) Volume {
	d := v.Driver
	attributes := d.Attributes.Value
	switch flex := v.Kind == "flexVolume"; {
	case flex && (d.Name == flexDisk || d.Name == flexNAS || d.Name == flexOSS):
		options := map[string]string{}
		maps.Copy(options, attributes)
		return b.flex(v, d.Name, options)
	case flex:
	case d.Name == "diskplugin.csi.alibabacloud.com" && d.Handle != "":
		// A disk's attributes tell how it was made, not how to mount it.
		return b.flex(v, flexDisk, map[string]string{"volumeId": d.Handle})
	case d.Name == "nasplugin.csi.alibabacloud.com" && attributes["server"] != "":
		return b.flex(v, flexNAS, b.pick(d, "server", "path", "vers", "options"))
	case d.Name == "ossplugin.csi.alibabacloud.com" && attributes["bucket"] != "":
		return b.flex(v, flexOSS, b.pick(d, "bucket", "url", "path", "otherOpts", "ramRole", "akId", "akSecret"))
	case d.Name == "nfs.csi.k8s.io" && attributes["server"] != "":
		known := b.pick(d, "server", "share", "subdir", "subDir")
		return nfs(v, known["server"], path.Join("/", known["share"], known["subdir"], known["subDir"]))
	}
	b.refuseVolume(v, "this volume of the driver "+strconv.Quote(d.Name))
	return Volume{}
}

// pick returns the named attributes, and reports others that may bear on the mount.
func (b *builder) pick(d *plan.Driver, names ...string) map[string]string {
	picked := map[string]string{}
	var others []string
	attributes := d.Attributes.Take(b.t)
	for _, name := range sortedKeys(attributes) {
		if slices.Contains(names, name) {
			picked[name] = attributes[name]
		} else if !strings.Contains(name, "/") && name != "volumeAs" { // Those are a provisioner's notes.
			others = append(others, name)
		}
	}
	if len(others) > 0 {
		b.t.Approximate(d.Attributes.Field, podbridge.CodeDiffers,
			"ECI mounts the volume with its own driver, without the attributes "+strings.Join(others, ", ")+". Check that the pod can do without them.")
	}
	return picked
}

// flex returns a FlexVolume. It owns options.
func (b *builder) flex(v *plan.Volume, driver string, options map[string]string) Volume {
	if v.Claim == nil && !b.cfg.InlineVolumes {
		b.t.Refuse(v.Field, podbridge.CodeNotConfigured,
			"A volume like this can name any disk, file system or bucket of the node's account, so its mounts would be missing. Use a claim, or have the operator set inlineVolumes.")
		return Volume{}
	}
	if driver == flexDisk {
		b.disks++
	}
	if driver == flexNAS && v.Claim != nil && v.Claim.MountOptions.Set() {
		addMountOptions(options, v.Claim.MountOptions.Take(b.t))
	}
	b.t.Done(v.Driver.Attributes.Field)
	if options["akSecret"] != "" {
		b.markSecret("Volume.%d.FlexVolume.Options", b.nextVolume())
		b.expose(v.Field,
			"ECI may show a volume's options, and so its access key, to all who may describe the container group. Use the ramRole option instead.")
	}
	return Volume{Type: "FlexVolume", FlexVolume: FlexVolume{driver, v.Driver.FSType.Take(b.t), string(encodeJSON(options))}}
}

// addMountOptions writes a PersistentVolume's mountOptions as ECI's NAS driver takes them.
func addMountOptions(options map[string]string, mountOptions []string) {
	var rest []string
	for _, option := range splitList(options["options"] + "," + strings.Join(mountOptions, ",")) {
		if name, version, _ := strings.Cut(option, "="); name == "vers" || name == "nfsvers" {
			options["vers"] = version
		} else {
			rest = append(rest, option)
		}
	}
	if len(rest) > 0 {
		options["options"] = strings.Join(rest, ",")
	}
}
