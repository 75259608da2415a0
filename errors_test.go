package podbridge_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
)

func TestErrorfKeepsItsCause(t *testing.T) {
	inner := &podbridge.Error{Kind: podbridge.ErrTransient, Message: "busy", RetryAfter: time.Second, Err: context.Canceled}
	err := podbridge.Errorf(podbridge.ErrNoCapacity, "create: %w", inner)
	require.EqualError(t, err, "create: busy")
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, time.Second, err.RetryAfter)
	assert.Equal(t, podbridge.ErrNoCapacity, podbridge.KindOf(fmt.Errorf("outer: %w", err)))
	assert.Equal(t, podbridge.ErrDenied, podbridge.KindOf(fmt.Errorf("bare: %w", podbridge.ErrDenied)))
	assert.Empty(t, podbridge.KindOf(context.Canceled))
}

func TestVirtualKubeletCanSortErrors(t *testing.T) {
	for kind, want := range map[podbridge.Kind][2]bool{
		podbridge.ErrNotFound: {true, false}, podbridge.ErrInvalid: {false, true}, podbridge.ErrRefused: {false, true},
		podbridge.ErrTransient: {false, false}, podbridge.ErrMissingReference: {false, false},
	} {
		err := podbridge.Errorf(kind, "x")
		assert.Equal(t, want, [2]bool{err.NotFound(), err.InvalidInput()}, kind)
	}
}
