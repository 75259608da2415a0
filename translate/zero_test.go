package translate_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci"
	"github.com/podbridge/podbridge/hyper"
	"github.com/podbridge/podbridge/nomad"
	"github.com/podbridge/podbridge/translate"
	"github.com/podbridge/podbridge/zun"
)

func TestANilPodDoesNotPanic(t *testing.T) {
	for _, target := range targets {
		_, err := target.translate(nil, translate.Options{})
		assert.ErrorIs(t, err, podbridge.ErrInvalid, target.name)
	}
	var now time.Time
	assert.Equal(t, v1.PodPending, translate.ContainerGroupToPodStatus(nil, eci.State{}, now).Phase)
	assert.Equal(t, v1.PodPending, translate.CapsuleToPodStatus(nil, zun.State{}, now).Phase)
	assert.Equal(t, v1.PodPending, translate.ContainersToPodStatus(nil, hyper.State{}, now).Phase)
	assert.Equal(t, "JobForgotten", translate.JobToPodStatus(nil, nomad.State{}, now).Reason)
}
