package hyperclient

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	algorithm     = "HYPER-HMAC-SHA256"
	hyperDomain   = ".hyper.sh"
	defaultRegion = "us-west-1"
)

// A signer signs requests for one Hyper.sh account.
type signer struct {
	accessKey, secretKey, region string
}

// sign returns a signed copy of r.
func (s *signer) sign(r *http.Request, now time.Time) (*http.Request, error) {
	bodyHash, err := hashBody(r)
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	contentType := cmp.Or(r.Header.Get("Content-Type"), "application/json")
	r.Header.Set("Content-Type", contentType)
	stamp := now.UTC().Format("20060102T150405Z")
	r.Header.Set("X-Hyper-Date", stamp)
	r.Header.Set("X-Hyper-Content-Sha256", bodyHash)

	host := strings.TrimSuffix(strings.TrimSuffix(r.URL.Host, ":80"), ":443")
	region := s.region
	if named, ok := strings.CutSuffix(host, hyperDomain); ok && !strings.Contains(named, ".") {
		region = named
	}
	// Hyper.sh also wants Content-MD5 and any other X-Hyper header signed, and the client sends none.
	const names = "content-type;host;x-hyper-content-sha256;x-hyper-date"
	block := fmt.Sprintf("content-type:%s\nhost:%s\nx-hyper-content-sha256:%s\nx-hyper-date:%s\n", contentType, host, bodyHash, stamp)
	request := strings.Join([]string{r.Method, canonicalPath(r.URL.Path), spaces(r.URL.Query().Encode()), block, names, bodyHash}, "\n")
	parts := []string{stamp[:8], region, "hyper", "hyper_request"}
	scope := strings.Join(parts, "/")
	key := []byte("HYPER" + s.secretKey)
	for _, part := range parts {
		key = mac(key, part)
	}
	requestHash := sha256.Sum256([]byte(request))
	signature := mac(key, strings.Join([]string{algorithm, stamp, scope, hex.EncodeToString(requestHash[:])}, "\n"))
	r.Header.Set("Authorization", algorithm+" Credential="+s.accessKey+"/"+scope+", SignedHeaders="+names+", Signature="+hex.EncodeToString(signature))
	return r, nil
}

func hashBody(r *http.Request) (string, error) {
	sum := sha256.New()
	if r.GetBody != nil {
		body, err := r.GetBody()
		if err != nil {
			return "", err
		}
		defer body.Close()
		if _, err := io.Copy(sum, body); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

// canonicalPath has no leading slash, unlike that of AWS, whose scheme this follows.
func canonicalPath(path string) string {
	var segments []string
	for segment := range strings.SplitSeq(path, "/") {
		if segment != "" {
			segments = append(segments, spaces(url.QueryEscape(segment)))
		}
	}
	return strings.Join(segments, "/")
}

func spaces(formEncoded string) string { return strings.ReplaceAll(formEncoded, "+", "%20") }

func mac(key []byte, text string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}
