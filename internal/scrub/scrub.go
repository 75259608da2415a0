// Package scrub takes secret values out of text that a back end wrote.
package scrub

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/podbridge/podbridge"
)

// Redacted stands in for a secret value.
const Redacted = "[redacted]"

// A form shorter than minInner is removed only where it is a word of its own: the
// secret "1" must not garble "HTTP 401".
const minInner = 4

// Text returns text with each secret replaced by Redacted, in the forms that servers
// echo: as it is, line by line, quoted, percent-encoded and in base64.
func Text(text string, secrets ...string) string {
	if text == "" {
		return text
	}
	var hidden []bool
	for _, secret := range secrets {
		for _, form := range forms(secret, len(text)) {
			hidden = mark(hidden, text, form)
		}
	}
	if hidden == nil {
		return text
	}
	var b strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			b.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			b.WriteString(Redacted)
		}
	}
	return b.String()
}

// Error returns err as a *podbridge.Error whose text went through clean. If that
// changed anything, the chain of causes is cut, but for a context's error.
func Error(err error, clean func(string) string) error {
	if err == nil {
		return nil
	}
	e := podbridge.Error{Kind: cmp.Or(podbridge.KindOf(err), podbridge.ErrTransient), Message: err.Error(), Err: err}
	var inner *podbridge.Error
	if errors.As(err, &inner) {
		e.Reason, e.Findings, e.RetryAfter = inner.Reason, inner.Findings, inner.RetryAfter
	}
	if cleaned := clean(e.Message); cleaned != e.Message {
		e.Message, e.Err = cleaned, nil
		for _, cause := range []error{context.Canceled, context.DeadlineExceeded} {
			if errors.Is(err, cause) {
				e.Err = cause
			}
		}
	}
	return &e
}

// forms lists the ways to write a secret that could fit in room bytes.
func forms(secret string, room int) []string {
	var all []string
	whole := strings.TrimSpace(secret)
	for line := range strings.Lines(secret) {
		line = strings.TrimSpace(line)
		if len(line) >= 2*minInner || line == whole && line != "" {
			all = append(all, line)
		}
	}
	if len(secret) > room {
		return all
	}
	inJSON, _ := json.Marshal(secret) // A string always marshals.
	all = append(all, secret, unquoted(string(inJSON)), unquoted(strconv.Quote(secret)))
	for _, plain := range []string{secret, base64.RawStdEncoding.EncodeToString([]byte(secret))} {
		query := url.QueryEscape(plain)
		percent := strings.ReplaceAll(query, "+", "%20")
		all = append(all, plain, query, percent, url.QueryEscape(percent))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func unquoted(s string) string { return s[1 : len(s)-1] }

// mark sets hidden wherever form occurs in text, allocating it at the first place.
func mark(hidden []bool, text, form string) []bool {
	if strings.TrimSpace(form) == "" {
		return hidden
	}
	for from := 0; ; {
		i := strings.Index(text[from:], form)
		if i < 0 {
			return hidden
		}
		start, end := from+i, from+i+len(form)
		from = end
		if len(form) < minInner && (inWord(text, start-1) || inWord(text, end)) {
			continue
		}
		if hidden == nil {
			hidden = make([]bool, len(text))
		}
		for j := start; j < end; j++ {
			hidden[j] = true
		}
	}
}

func inWord(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	c := text[i]
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}
