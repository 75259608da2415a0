package provider_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
)

func amounts(t *testing.T, text string) (list v1.ResourceList) {
	require.NoError(t, json.Unmarshal([]byte(text), &list))
	return list
}

type onMachines struct {
	*fake
	capacity v1.ResourceList
	machines []backend.MachineCapacity
}

func (b onMachines) Capacity(context.Context) (v1.ResourceList, error) { return b.capacity, nil }
func (b onMachines) MachineCapacities(context.Context) ([]backend.MachineCapacity, error) {
	return b.machines, nil
}

func TestAllocatableLeavesRoomOnEachMachine(t *testing.T) {
	const small, three = `{"cpu": "1", "memory": "3Gi", "ephemeral-storage": "10Gi"}`, `{"cpu": "3", "memory": "9Gi"}`
	size := amounts(t, small)
	fleet := []backend.MachineCapacity{
		{Capacity: size, Used: amounts(t, `{"cpu": "500m", "memory": "1Gi"}`)},
		{Capacity: size, Reserved: []v1.ResourceName{v1.ResourceMemory}},
		{Capacity: size, Used: size},
	}
	for _, c := range []struct {
		capacity       string
		machines       []backend.MachineCapacity
		reserved, want string
	}{
		{small, []backend.MachineCapacity{{Capacity: size}}, "{}", `{"cpu": "945m", "memory": "2694Mi", "ephemeral-storage": "9Gi", "pods": "110"}`},
		{`{"memory": "512Mi"}`, []backend.MachineCapacity{{Capacity: amounts(t, `{"memory": "512Mi"}`)}}, "{}", `{"memory": "384Mi", "pods": "110"}`},
		{three, fleet, "{}", `{"cpu": "1390m", "memory": "4742Mi", "pods": "110"}`},
		{three, fleet, `{"cpu": "0", "memory": "1Gi"}`, `{"cpu": "1500m", "memory": "3Gi", "pods": "110"}`},
		{"", nil, "{}", `{"cpu": "8", "pods": "110"}`},
		{"", nil, `{"cpu": "1"}`, `{"cpu": "7", "pods": "110"}`},
	} {
		bubble(t, func(t *testing.T, r *rig) {
			if c.machines != nil {
				r.backend = onMachines{r.fake, amounts(t, c.capacity), c.machines}
			}
			r.cfg.SystemReserved = amounts(t, c.reserved)
			r.start()
			_, err := r.Capacity(t.Context())
			require.NoError(t, err)
			got, err := json.Marshal(r.Allocatable())
			require.NoError(t, err)
			assert.JSONEq(t, c.want, string(got))
		})
	}
}

func TestMaxPods(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.cfg.MaxPods = 1
		r.start()
		capacity, err := r.Capacity(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 1, capacity.Pods().Value())
		r.create(newPod("a"))
		r.create(newPod("b"))
		r.is("a", v1.PodRunning, "")
		r.is("b", v1.PodFailed, "OutOfpods")
	})
}

// withImages has a disk of 100 bytes, of which others is in use besides its images.
type withImages struct {
	*fake
	images []backend.Image
	others int64
}

func (*withImages) DiskUsage(context.Context, podbridge.Identity) (backend.DiskUsage, error) {
	return backend.DiskUsage{}, nil
}

func (b *withImages) DiskSpace(context.Context) (space backend.DiskSpace, _ error) {
	b.locked(func() { space = backend.DiskSpace{Capacity: 100, Available: 100 - b.others - 3*int64(len(b.images))} })
	return space, nil
}

func (b *withImages) PulledImages(context.Context) (images []backend.Image, _ error) {
	b.locked(func() { images = slices.Clone(b.images) })
	return images, nil
}

func (b *withImages) RemoveImage(_ context.Context, id string) error {
	b.locked(func() {
		b.images = slices.DeleteFunc(b.images, func(image backend.Image) bool { return image.ID == id })
	})
	return nil
}

func TestImagesAreCollectedAsOnAKubelet(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		b := &withImages{fake: r.fake}
		for _, id := range []string{"in use", "recent", "earlier", "never"} {
			b.images = append(b.images, backend.Image{ID: id, Bytes: 3, InUse: id != "never"})
		}
		var lease error
		r.backend, r.cfg.Lease = b, func() (err error) {
			r.locked(func() { err = lease })
			return err
		}
		after := func(d time.Duration, change func()) (ids []string) {
			b.locked(change)
			pass(d)
			images, _ := b.PulledImages(t.Context())
			for _, image := range images {
				ids = append(ids, image.ID)
			}
			return ids
		}
		r.start()
		after(time.Minute, func() {})
		after(6*time.Minute, func() { b.images[2].InUse = false })
		assert.Len(t, after(6*time.Minute, func() { b.images[1].InUse, b.others = false, 72 }), 4, "at 84%")
		assert.Equal(t, []string{"in use", "recent"}, after(time.Minute, func() { b.others = 73 }), "from 85% to 80%")
		assert.Empty(t, r.takeReasons())

		r.locked(func() { lease = errors.New("lost") })
		assert.Len(t, after(time.Minute, func() { b.others = 90 }), 2, "without the Lease")
		r.locked(func() { lease = nil })
		assert.Equal(t, []string{"in use", "new"}, after(time.Minute, func() { b.images = append(b.images, backend.Image{ID: "new", Bytes: 3}) }))
		assert.Equal(t, []string{"in use"}, after(2*time.Minute, func() {}))
		assert.Equal(t, []string{"FreeDiskSpaceFailed"}, r.takeReasons())
	})
}
