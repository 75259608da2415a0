//go:build linux

package agent

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

// An agent that is turned away removes its rules as it stops, which it must not do for an old token.
func TestAnExpiredTokenIsKnownAsSuch(t *testing.T) {
	cfg := Config{API: &rest.Config{BearerTokenFile: filepath.Join(t.TempDir(), "token")}}
	for left, expired := range map[time.Duration]bool{time.Hour: false, -time.Hour: true} {
		claims := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp": %d}`, time.Now().Add(left).Unix()))
		require.NoError(t, SetToken(cfg.API.BearerTokenFile, strings.NewReader("header."+claims+".signature")))
		require.Error(t, SetToken(cfg.API.BearerTokenFile, strings.NewReader("header."+claims)), "it was cut short")
		assert.Equal(t, expired, cfg.tokenHasExpired())
	}
}
