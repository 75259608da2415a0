package hyperclient

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The signature was computed by Hyper.sh's own client library. No request is sent.
func TestSigningVector(t *testing.T) {
	const want = "HYPER-HMAC-SHA256 Credential=ak/20170729/us-west-1/hyper/hyper_request, " +
		"SignedHeaders=content-type;host;x-hyper-content-sha256;x-hyper-date, " +
		"Signature=d87316c744762260f79624050b34cae61b868840271979080e7095cd1201eb49"
	at := time.Date(2017, 7, 30, 1, 8, 45, 0, time.FixedZone("east", 2*60*60))
	for _, target := range []string{
		"https://us-west-1.hyper.sh/v1.23/containers/create?name=a+b",
		"https://us-west-1.hyper.sh:443//v1.23/containers/create/?name=a%20b",
	} {
		r, err := http.NewRequest(http.MethodPost, target, strings.NewReader("{}"))
		require.NoError(t, err)
		signed, err := (&signer{"ak", "sk", "eu-central-1"}).sign(r, at)
		require.NoError(t, err)
		assert.Equal(t, want, signed.Header.Get("Authorization"), "the host's region wins")
		assert.Empty(t, r.Header, "the caller's request is left alone")
	}
}
