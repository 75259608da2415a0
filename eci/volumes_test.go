package eci_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/plan"
)

// mounting returns the row with a volume of that source mounted.
func mounting(source string, r row) row {
	r.container, r.spec = "volumeMounts: [{name: v, mountPath: /v}]", "volumes: [{name: v, "+source+"}]"
	return r
}

func TestFileLimits(t *testing.T) {
	files := func(r row, sizes ...int) row {
		data := map[string][]byte{}
		for i, size := range sizes {
			data["f"+strconv.Itoa(i)] = make([]byte, size)
		}
		r.opts.Sources.ConfigMaps = []*v1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Name: "c"}, BinaryData: data}}
		return mounting("configMap: {name: c}", r)
	}
	const file, KiB = "Volume.1.ConfigFileVolume.ConfigFileToPath.", 1 << 10
	sent, refused := params{"Volume.1.Type": "ConfigFileVolume"}, []string{"spec.volumes[0].configMap refused TooLarge"}
	runRows(t, map[string]row{
		"the last bytes arrive":     files(row{want: params{file + "1.Content": "AA==", file + "2.Content": "AAA=", file + "3.Content": "AAAA"}}, 1, 2, 3),
		"within every reading":      files(row{want: sent}, 24*KiB, 21*KiB),
		"a file too long in base64": files(row{want: sent, findings: []string{"spec.volumes[0].configMap approximated Unconfirmed"}}, 32*KiB),
		"too much in base64":        files(row{want: sent, findings: []string{"spec.volumes approximated Unconfirmed"}}, 20*KiB, 20*KiB, 20*KiB),
		"a file too long":           files(row{findings: refused}, 32*KiB+1),
		"too much":                  files(row{findings: append(refused, "spec.volumes approximated Unconfirmed")}, 21*KiB, 20*KiB, 20*KiB),
		"too many":                  files(row{findings: refused}, make([]int, 91)...),
	})
}

func TestClaims(t *testing.T) {
	bound := func(volume string, r row) row {
		pv := &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv"}}
		require.NoError(t, yaml.UnmarshalStrict([]byte("{"+volume+"}"), &pv.Spec))
		r.opts.Sources = plan.Sources{
			Claims:  []*v1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: v1.PersistentVolumeClaimSpec{VolumeName: "pv"}}},
			Volumes: []*v1.PersistentVolume{pv},
		}
		return mounting("persistentVolumeClaim: {claimName: data}", r)
	}
	flex := func(driver, fsType, options string) params {
		return params{"Volume.1.Type": "FlexVolume", "Volume.1.FlexVolume.Driver": driver, "Volume.1.FlexVolume.FsType": fsType, "Volume.1.FlexVolume.Options": options}
	}
	const claim = "spec.volumes[0].persistentVolumeClaim "
	runRows(t, map[string]row{
		"disk": bound("csi: {driver: diskplugin.csi.alibabacloud.com, volumeHandle: d-1, fsType: xfs, volumeAttributes: {type: cloud_essd}}",
			row{want: flex("alicloud/disk", "xfs", `{"volumeId":"d-1"}`)}),
		"NAS": bound("mountOptions: ['nolock,tcp', vers=3], csi: {driver: nasplugin.csi.alibabacloud.com, volumeHandle: h, volumeAttributes: {server: nas.example.com, path: /a, volumeAs: subpath}}",
			row{want: flex("alicloud/nas", absent, `{"options":"nolock,tcp","path":"/a","server":"nas.example.com","vers":"3"}`)}),
		"OSS": bound("csi: {driver: ossplugin.csi.alibabacloud.com, volumeHandle: o, volumeAttributes: {bucket: b, url: oss.example.com, fuseType: other}}",
			row{want: flex("alicloud/oss", absent, `{"bucket":"b","url":"oss.example.com"}`), findings: []string{claim + "approximated Differs"}}),
		"OSS with a Secret": bound("csi: {driver: ossplugin.csi.alibabacloud.com, volumeHandle: o, volumeAttributes: {bucket: b}, nodePublishSecretRef: {name: s}}",
			row{findings: []string{claim + "refused Unsupported"}}),
		"NFS through CSI": bound("csi: {driver: nfs.csi.k8s.io, volumeHandle: h, readOnly: true, volumeAttributes: {server: nfs.example.com, share: /a, subdir: b}}",
			row{want: params{"Volume.1.NFSVolume.Path": "/a/b", "Volume.1.NFSVolume.ReadOnly": "true", "Container.1.VolumeMount.1.ReadOnly": "true"}}),
		"FlexVolume":     bound("flexVolume: {driver: alicloud/disk, options: {volumeId: d-1}}", row{want: flex("alicloud/disk", absent, `{"volumeId":"d-1"}`)}),
		"another driver": bound("csi: {driver: disk.example.com, volumeHandle: d}", row{findings: []string{claim + "refused Unsupported"}}),
		"seven disks": {
			container: "volumeMounts: [" + repeat(7, "{name: v#, mountPath: /v#}") + "]",
			spec:      "volumes: [" + repeat(7, "{name: v#, flexVolume: {driver: alicloud/disk, options: {volumeId: d-#}}}") + "]",
			cfg:       eci.Config{InlineVolumes: true}, findings: []string{"spec.volumes refused TooLarge"},
		},
	})
}

func TestEmptyDirsAreWrittenAsTheUserGuideDoes(t *testing.T) {
	const dir = "Volume.1.EmptyDirVolume."
	unenforced := []string{"spec.volumes[0].emptyDir.sizeLimit approximated Unconfirmed"}
	limited := mounting("emptyDir: {medium: Memory}", row{want: params{dir + "SizeLimit": "512Mi"}, findings: unenforced})
	limited.container += ", resources: {limits: {cpu: 250m, memory: 512Mi}}"
	runRows(t, map[string]row{
		"in memory":                      mounting("emptyDir: {medium: Memory, sizeLimit: 256Mi}", row{want: params{dir + "Medium": "Memory", dir + "SizeLimit": "256Mi"}, findings: unenforced}),
		"no larger than the pod's limit": limited,
		"nor than the group":             mounting("emptyDir: {medium: Memory, sizeLimit: 1Ti}", row{want: params{dir + "SizeLimit": "4Gi"}, findings: unenforced}),
	})
}

func TestHostPath(t *testing.T) {
	const source = "hostPath: {path: /var/log, type: Directory}"
	refused := []string{"spec.volumes[0].hostPath refused NotConfigured"}
	ofType := func(kind, finding string, want params) row {
		return mounting("hostPath: {path: /a, type: "+kind+"}", row{
			cfg: eci.Config{HostPath: true}, want: want,
			findings: []string{"spec.volumes[0].hostPath approximated Differs", "spec.volumes[0].hostPath.type " + finding},
		})
	}
	untyped := params{"Volume.1.HostPathVolume.Path": "/a", "Volume.1.HostPathVolume.Type": absent}
	runRows(t, map[string]row{
		"a directory to make": ofType("DirectoryOrCreate", "approximated Unconfirmed", untyped),
		"a file to make":      ofType("FileOrCreate", "refused Unsupported", nil),
		"a socket":            ofType("Socket", "dropped Unsupported", untyped),
		"not allowed":         mounting(source, row{findings: refused}),
		"waived":              mounting(source, row{opts: allow("spec.volumes[*].hostPath"), want: params{"Volume.1.Name": absent, "Container.1.VolumeMount.1.Name": absent}, findings: refused}),
		"allowed": mounting(source, row{
			cfg: eci.Config{HostPath: true}, want: params{"Volume.1.HostPathVolume.Path": "/var/log", "Volume.1.HostPathVolume.Type": "Directory"},
			findings: []string{"spec.volumes[0].hostPath approximated Differs"},
		}),
	})
}

func TestTwentyVolumes(t *testing.T) {
	having := func(n int, r row) row {
		r.container, r.spec = "volumeMounts: ["+repeat(n, "{name: v#, mountPath: /v#}")+"]", "volumes: ["+repeat(n, "{name: v#}")+"]"
		return r
	}
	runRows(t, map[string]row{
		"20": having(20, row{want: params{"Volume.20.Name": "v20"}}),
		"21": having(21, row{findings: []string{"spec.volumes refused TooLarge"}}),
	})
}
