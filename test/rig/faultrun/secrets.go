package faultrun

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const (
	// secretCore stays the same under quoting and escaping, and the rest of podSecret
	// does not: a client that scrubs only the plain form is found out.
	secretCore = "Zq7hunter2x9Kv4w"
	podSecret  = `p&ss "` + secretCore + `" <w/rd>`
)

// secretForms returns the texts that give a secret away.
func secretForms(credentials []string) []string {
	var forms []string
	for _, secret := range append(slices.Clone(credentials), secretCore) {
		forms = append(forms, secret, url.QueryEscape(secret))
		// Inside a longer text, base64 has three forms, by where the secret starts.
		for skip := 0; skip < 3 && len(secret)-skip >= 9; skip++ {
			whole := secret[skip : len(secret)-(len(secret)-skip)%3]
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(whole)))
		}
	}
	return slices.DeleteFunc(forms, func(form string) bool { return form == "" })
}

func (a *audit) checkText(where, text string) {
	if slices.ContainsFunc(a.secrets, func(secret string) bool { return strings.Contains(text, secret) }) {
		a.problem("secret in %s: %s", where, text)
	}
}

// checkError checks an error and its causes, which a caller may print too.
func (a *audit) checkError(where string, err error) {
	if err == nil {
		return
	}
	a.checkText(where, fmt.Sprintf("%+v", err))
	switch wrapper := err.(type) { //nolint:errorlint // This walks the chain itself.
	case interface{ Unwrap() error }:
		a.checkError(where, wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		for _, cause := range wrapper.Unwrap() {
			a.checkError(where, cause)
		}
	}
}

func (a *audit) watchURLs(server http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.checkText("a URL", r.URL.RequestURI())
		server.ServeHTTP(w, r)
	})
}
