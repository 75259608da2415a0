package dockertest

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Account is the Hyper.sh account whose signatures a Server accepts.
type Account struct {
	AccessKey string
	SecretKey string
	// Region defaults to us-west-1.
	Region string
}

const signatureLife = 5 * time.Minute

// verify checks a request's signature from the side of the service: it trusts
// the header's list of signed names, once that holds all that must be signed.
func (a *Account) verify(c call, now time.Time) error {
	var credential, names, signature string
	header := strings.ReplaceAll(c.Header.Get("Authorization"), ",", "")
	if _, err := fmt.Sscanf(header, "HYPER-HMAC-SHA256 Credential=%s SignedHeaders=%s Signature=%s", &credential, &names, &signature); err != nil {
		return errors.New("missing or malformed Authorization header")
	}
	stamp := c.Header.Get("X-Hyper-Date")
	if at, err := time.Parse("20060102T150405Z", stamp); err != nil || now.Sub(at).Abs() > signatureLife {
		return errors.New("X-Hyper-Date is missing or more than 5 minutes off")
	}
	scope := []string{stamp[:8], cmp.Or(a.Region, "us-west-1"), "hyper", "hyper_request"}
	if credential != a.AccessKey+"/"+strings.Join(scope, "/") {
		return errors.New("unknown access key or wrong scope")
	}
	if c.Header.Get("X-Hyper-Content-Sha256") != digest(c.body) {
		return errors.New("X-Hyper-Content-Sha256 is not the hash of the body")
	}
	signed := strings.Split(names, ";")
	required := []string{"content-type", "host"}
	for name := range c.Header {
		name = strings.ToLower(name)
		if strings.HasPrefix(name, "x-hyper-") || name == "content-md5" {
			required = append(required, name)
		}
	}
	slices.Sort(required)
	if !slices.Equal(signed, required) {
		return fmt.Errorf("SignedHeaders must be %s", strings.Join(required, ";"))
	}

	mac := []byte("HYPER" + a.SecretKey)
	toSign := fmt.Sprintf("HYPER-HMAC-SHA256\n%s\n%s\n%s", stamp, strings.Join(scope, "/"), digest(canonical(c, signed)))
	for _, part := range append(scope, toSign) {
		h := hmac.New(sha256.New, mac)
		h.Write([]byte(part))
		mac = h.Sum(nil)
	}
	if !hmac.Equal(fmt.Appendf(nil, "%x", mac), []byte(signature)) {
		return errors.New("the signature does not match")
	}
	return nil
}

func canonical(c call, signed []string) []byte {
	percent := strings.NewReplacer("+", "%20")
	segments := strings.FieldsFunc(c.URL.Path, func(r rune) bool { return r == '/' })
	for i, segment := range segments {
		segments[i] = percent.Replace(url.QueryEscape(segment))
	}
	out := fmt.Appendf(nil, "%s\n%s\n%s\n", c.Method, strings.Join(segments, "/"), percent.Replace(c.URL.Query().Encode()))
	for _, name := range signed {
		value := c.Header.Get(name)
		if name == "host" {
			value = strings.TrimSuffix(strings.TrimSuffix(c.Host, ":443"), ":80")
		}
		out = fmt.Appendf(out, "%s:%s\n", name, strings.TrimSpace(value))
	}
	return fmt.Appendf(out, "\n%s\n%s", strings.Join(signed, ";"), digest(c.body))
}
