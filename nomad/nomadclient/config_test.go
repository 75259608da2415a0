package nomadclient_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podbridge/podbridge/nomad/nomadclient"
)

func TestALoginInTheAddressIsNotShown(t *testing.T) {
	cfg := nomadclient.Config{Address: "https://me:hunter2@x@example.com:4646", Token: "hunter2", HTTPAuth: "me:hunter2"}
	data, err := json.Marshal(cfg)
	require.NoError(t, err)
	for _, text := range []string{string(data), fmt.Sprint(cfg)} {
		assert.NotContains(t, text, "hunter2")
		assert.Contains(t, text, `"https://example.com:4646"`)
	}
}
