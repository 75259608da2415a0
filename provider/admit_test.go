package provider_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/plan"
	"github.com/podbridge/podbridge/provider"
)

func withHostPort(address string, protocol v1.Protocol) func(*v1.Pod) {
	return func(pod *v1.Pod) {
		pod.Spec.RestartPolicy = v1.RestartPolicyAlways
		pod.Spec.Containers[0].Ports = []v1.ContainerPort{{ContainerPort: 80, HostPort: 8080, HostIP: address, Protocol: protocol}}
	}
}

func TestATakenHostPortFailsThePod(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.withLister().start()
		r.create(newPod("first", withHostPort("127.0.0.1", "")))
		r.create(newPod("address", withHostPort("192.0.2.1", v1.ProtocolTCP)))
		r.create(newPod("protocol", withHostPort("", v1.ProtocolUDP)))
		r.create(newPod("same", withHostPort("127.0.0.1", v1.ProtocolTCP)))
		r.create(newPod("all", withHostPort("0.0.0.0", v1.ProtocolTCP)))
		assert.Equal(t, []types.UID{"address", "first", "protocol"}, r.fake.held())
		r.is("same", v1.PodFailed, "NodePorts")
		r.is("all", v1.PodFailed, "NodePorts")

		r.start()
		for _, name := range []string{"first", "address", "protocol"} {
			r.create(r.pod(name))
		}
		r.create(newPod("after-restart", withHostPort("192.0.2.1", v1.ProtocolUDP)))
		r.is("after-restart", v1.PodFailed, "NodePorts")

		r.remove("protocol")
		r.create(newPod("after-force", withHostPort("", v1.ProtocolUDP)))
		r.is("after-force", v1.PodRunning, "")
	})
}

type nodeSource struct {
	provider.Source
	allocatable v1.ResourceList
}

func (s nodeSource) Allocatable(context.Context) (v1.ResourceList, error) { return s.allocatable, nil }

func TestAnExtendedResourceOfTheNodeIsCounted(t *testing.T) {
	asks := func(name v1.ResourceName, amount string) func(*v1.Pod) {
		return func(pod *v1.Pod) {
			pod.Spec.Containers[0].Resources.Limits = v1.ResourceList{name: resource.MustParse(amount)}
		}
	}
	bubble(t, func(t *testing.T, r *rig) {
		r.cfg.Source = nodeSource{provider.StaticSource(plan.Sources{}), v1.ResourceList{"example.com/dongle": resource.MustParse("5")}}
		r.fake.findings = func(p *plan.Plan) []podbridge.Finding {
			tracker := p.Track()
			tracker.Done(p.Containers[0].Field, p.Containers[0].Image.Field)
			findings, _ := tracker.Finish()
			return findings
		}
		r.start()
		r.create(newPod("a", asks("example.com/dongle", "3")))
		r.create(newPod("b", asks("example.com/dongle", "3")))
		r.create(newPod("unknown", asks("example.com/other", "1")))
		r.is("a", v1.PodRunning, "")
		r.is("b", v1.PodFailed, "OutOfexample.com/dongle")
		assert.Equal(t, "Pod was rejected: Node didn't have enough resource: example.com/dongle, requested: 3, used: 3, capacity: 5", r.status("b").Message)
		r.is("unknown", v1.PodFailed, provider.ReasonRefused)

		r.fake.change("a", exitWith(0))
		pass(2 * poll)
		r.create(newPod("c", asks("example.com/dongle", "5")))
		r.is("c", v1.PodRunning, "")
	})
}

func TestAPodWaitsUntilItsSubPathExprCanBeExpanded(t *testing.T) {
	for _, value := range []string{"", "..", "/tmp"} {
		needy := func(pod *v1.Pod) {
			pod.Annotations = map[string]string{"dir": value}
			pod.Spec.Volumes = []v1.Volume{{Name: "work", VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}}}}
			c := &pod.Spec.Containers[0]
			c.Env = []v1.EnvVar{{Name: "DIR", ValueFrom: &v1.EnvVarSource{FieldRef: &v1.ObjectFieldSelector{FieldPath: "metadata.annotations['dir']"}}}}
			c.VolumeMounts = []v1.VolumeMount{{Name: "work", MountPath: "/work", SubPathExpr: "$(DIR)/logs"}}
		}
		bubble(t, func(t *testing.T, r *rig) {
			r.start()
			r.create(newPod("mended", needy))
			r.create(newPod("deleted", needy))
			pass(startTimeout + time.Minute)
			r.is("mended", v1.PodPending, provider.ReasonMissingReference)
			assert.Equal(t, "CreateContainerConfigError", r.status("mended").ContainerStatuses[0].State.Waiting.Reason)

			r.update("mended", func(pod *v1.Pod) { pod.Annotations["dir"] = "good" })
			r.is("mended", v1.PodRunning, "")
			r.delete("deleted", 30)
			_, err := r.GetPod(t.Context(), "team", "deleted")
			assert.ErrorIs(t, err, podbridge.ErrNotFound)
		})
	}
}
