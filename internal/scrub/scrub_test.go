package scrub

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge"
)

func TestEveryFormIsRemoved(t *testing.T) {
	const secret = "p<ss \"word\"/1"
	for _, echo := range []string{
		secret, `p<ss \"word\"/1`, `p\u003css \"word\"/1`,
		"p%3Css+%22word%22%2F1", "p%3Css%20%22word%22%2F1", "p%253Css%2520%2522word%2522%252F1", "cDxzcyAid29yZCIvMQ",
	} {
		assert.Equal(t, "got [redacted]!", Text("got "+echo+"!", secret), echo)
	}
	assert.Equal(t, "line 2: [redacted]", Text("line 2: second line", "first line\n  second line\nthird line, longer than the text"))
	assert.Equal(t, "<[redacted]>", Text("<abcdef>", "abcd", "cdef"), "overlapping secrets")
}

func TestShortSecretsGarbleNothing(t *testing.T) {
	assert.Equal(t, "HTTP 401: bad value [redacted]", Text("HTTP 401: bad value 1", "1", "", " "))
}

func TestErrorCutsAChainThatHoldsASecret(t *testing.T) {
	clean := func(text string) string { return Text(text, "hunter2") }
	require.NoError(t, Error(nil, clean))

	err := Error(podbridge.Errorf(podbridge.ErrInvalid, "%w: %w", errors.New("hunter2"), context.Canceled), clean)
	require.ErrorIs(t, err, podbridge.ErrInvalid)
	require.ErrorIs(t, err, context.Canceled)
	for ; err != nil; err = errors.Unwrap(err) {
		assert.NotContains(t, fmt.Sprintf("%v %#v", err, err), "hunter2")
	}
}

func TestErrorKeepsABareKind(t *testing.T) {
	err := Error(fmt.Errorf("no such job: %w", podbridge.ErrNotFound), strings.ToUpper)
	assert.Equal(t, podbridge.ErrNotFound, podbridge.KindOf(err))
}

func TestASecretOfManyBlankLines(t *testing.T) {
	assert.Equal(t, "bad [redacted]", Text("bad key", strings.Repeat("\n", 1<<20)+"key"))
}
