package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/backend"
	"github.com/podbridge/podbridge/internal/scrub"
)

// Config holds a [Client]'s settings. No fmt verb shows its token or password.
type Config struct {
	// URL is the broker's address. The protocol's paths are added to its own. A user
	// and password in it are sent as basic authentication.
	URL string
	// Token, if set, is sent as a bearer token. With a token or a password, the URL must
	// be https, unless its host is a loopback address or "localhost".
	Token string `json:"-"`
	// HTTPClient, if set, makes the requests: give one for a private CA or a client
	// certificate. Redirects are never followed.
	HTTPClient *http.Client `json:"-"`
	// Retry is the retry policy. Unless it sets Attempts, a create, update or delete
	// is tried for five minutes, since a kubelet may fail a pod on the first error, or
	// until the broker has answered 500 five times.
	Retry backend.RetryPolicy
}

// ConfigFromEnv reads WEB_ENDPOINT_URL and WEB_ENDPOINT_TOKEN. Pass it os.Getenv.
func ConfigFromEnv(getenv func(string) string) (Config, error) {
	cfg := Config{URL: strings.TrimSpace(getenv("WEB_ENDPOINT_URL")), Token: strings.TrimSpace(getenv("WEB_ENDPOINT_TOKEN"))}
	if _, err := parseURL("WEB_ENDPOINT_URL", cfg.URL); err != nil {
		return Config{}, err
	}
	return cfg, nil
}

// Format prints the settings without their secrets.
func (c Config) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "{URL:%s Token:%s Retry:%+v}", c.publicURL(), redact(c.Token), c.Retry)
}

// MarshalJSON leaves out the token, and the URL's login and query.
func (c Config) MarshalJSON() ([]byte, error) {
	type plain Config
	c.URL = c.publicURL()
	return json.Marshal(plain(c))
}

func (c Config) publicURL() string {
	u, err := parseURL("", c.URL)
	if err != nil {
		return redact(c.URL)
	}
	return u.Scheme + "://" + u.Host + u.EscapedPath()
}

func redact(secret string) string {
	if secret == "" {
		return ""
	}
	return scrub.Redacted
}

// parseURL's error leaves the text out, since it may hold a password.
func parseURL(setting, text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, podbridge.Errorf(podbridge.ErrInvalid, "web: %s must be the broker's address, such as https://broker.example.com:3000", setting)
	}
	return u, nil
}

// isLoopback reports whether a URL's host is this machine, without asking a resolver.
func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// checkToken refuses what a header can't carry unchanged.
func checkToken(token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return podbridge.Errorf(podbridge.ErrInvalid, "web: the token must be printable ASCII, with no space or newline")
	}
	return nil
}
