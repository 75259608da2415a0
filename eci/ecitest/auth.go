package ecitest

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const maxClockSkew = 15 * time.Minute

// commonParams are those of every action, with the one value allowed, if any.
var commonParams = map[string]string{
	"Action": "", "Version": "2018-08-08", "Format": "JSON", "RegionId": Region,
	"AccessKeyId": "", "SecurityToken": "", "Timestamp": "",
	"Signature": "", "SignatureMethod": "HMAC-SHA1", "SignatureVersion": "1.0",
	"SignatureNonce": "", "SignatureType": "",
}

func checkSignature(method string, p params) *apiError {
	for key, want := range commonParams {
		if want != "" && p[key] != want {
			return invalid("InvalidParameter", "The parameter %s must be %s.", key, want)
		}
	}
	if p["AccessKeyId"] != AccessKeyID {
		return &apiError{http.StatusNotFound, "InvalidAccessKeyId.NotFound", "The access key is not known."}
	}
	got := p["Signature"]
	delete(p, "Signature")
	text := method + "&%2F&" + url.QueryEscape(strings.ReplaceAll(p.encode(), "+", "%20"))
	mac := hmac.New(sha1.New, []byte(AccessKeySecret+"&"))
	mac.Write([]byte(text))
	if got != base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
		// Like the service, quote what was signed, secrets and all.
		return invalid("SignatureDoesNotMatch", "The signature is wrong. server string to sign is:%s", text)
	}
	return nil
}

// checkFreshness refuses an old timestamp, a replay and an expired STS token.
func (s *Server) checkFreshness(p params) *apiError {
	at, err := time.Parse(time.RFC3339, p["Timestamp"])
	switch {
	case err != nil:
		return invalid("InvalidTimeStamp.Format", "The timestamp is malformed.")
	case time.Since(at).Abs() > maxClockSkew:
		return invalid("InvalidTimeStamp.Expired", "The timestamp has expired.")
	case p["SignatureNonce"] == "":
		return invalid("MissingParameter", "The parameter SignatureNonce is required.")
	case !s.nonces.add(p["SignatureNonce"]):
		return invalid("SignatureNonceUsed", "The nonce was used already.")
	case s.securityToken != "" && p["SecurityToken"] != s.securityToken:
		return invalid("InvalidSecurityToken.Expired", "The security token has expired.")
	}
	return nil
}

// nonces remembers the last few thousand nonces.
type nonces struct{ young, old map[string]bool }

func (n *nonces) add(nonce string) (fresh bool) {
	if n.young[nonce] || n.old[nonce] {
		return false
	}
	if n.young == nil || len(n.young) == 4096 {
		n.young, n.old = map[string]bool{}, n.young
	}
	n.young[strings.Clone(nonce)] = true
	return true
}
