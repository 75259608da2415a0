package dockertest

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// The signature was computed by Hyper.sh's own client library.
func TestVerify(t *testing.T) {
	signedAt := time.Date(2017, 7, 29, 23, 8, 45, 0, time.UTC)
	request := func() call {
		r := httptest.NewRequest(http.MethodPost, "https://us-west-1.hyper.sh/v1.23/containers/create?name=a+b", nil)
		r.Header.Set("Content-Type", "application/json")
		r.Header.Set("X-Hyper-Date", "20170729T230845Z")
		r.Header.Set("X-Hyper-Content-Sha256", digest([]byte("{}")))
		r.Header.Set("Authorization", "HYPER-HMAC-SHA256 Credential=ak/20170729/us-west-1/hyper/hyper_request, "+
			"SignedHeaders=content-type;host;x-hyper-content-sha256;x-hyper-date, "+
			"Signature=d87316c744762260f79624050b34cae61b868840271979080e7095cd1201eb49")
		return call{Request: r, body: []byte("{}")}
	}
	account := &Account{AccessKey: "ak", SecretKey: "sk"}
	assert.NoError(t, account.verify(request(), signedAt))
	assert.ErrorContains(t, account.verify(request(), signedAt.Add(time.Hour)), "5 minutes")
	assert.ErrorContains(t, (&Account{AccessKey: "ak", SecretKey: "other"}).verify(request(), signedAt), "does not match")
	for want, change := range map[string]func(*call){
		"hash of the body": func(c *call) { c.body = nil },
		"does not match":   func(c *call) { c.URL.RawQuery = "name=c" },
		"SignedHeaders":    func(c *call) { c.Header.Set("X-Hyper-Extra", "1") },
		"malformed":        func(c *call) { c.Header.Del("Authorization") },
	} {
		c := request()
		change(&c)
		assert.ErrorContains(t, account.verify(c, signedAt), want)
	}
}
