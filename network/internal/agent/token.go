//go:build linux

package agent

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"time"
)

// SetToken replaces the token in a file. An agent that runs reads it within a minute.
func SetToken(file string, from io.Reader) error {
	token, err := io.ReadAll(from)
	if err != nil {
		return err
	}
	if expiry(string(token)).IsZero() {
		return errors.New("the input is not a token that expires")
	}
	if err := os.WriteFile(file+".new", token, 0o600); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}

// tokenHasExpired reports whether the API server would turn the agent away for that reason alone.
func (c *Config) tokenHasExpired() bool {
	token, _ := os.ReadFile(c.API.BearerTokenFile) // Without one there is no expiry.
	end := expiry(string(token))
	return !end.IsZero() && end.Before(time.Now())
}

// expiry returns the end of a JSON Web Token, or the zero time.
func expiry(token string) time.Time {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return time.Time{}
	}
	var claims struct{ Exp int64 }
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil || claims.Exp == 0 {
		return time.Time{}
	}
	return time.Unix(claims.Exp, 0)
}
