package httpx

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"

	"github.com/podbridge/podbridge"
)

const (
	// MaxBody bounds an answer that is read whole. A list of 10,000 pods of 25 KiB
	// each fits.
	MaxBody = 256 << 20
	// MaxErrorBody bounds what is read of a failing answer.
	MaxErrorBody = 64 << 10
)

// Limit returns a body that fails with ErrInvalid once more than limit bytes come.
func Limit(body io.ReadCloser, limit int64) io.ReadCloser {
	return &limited{ReadCloser: body, limit: limit}
}

type limited struct {
	io.ReadCloser
	limit, read int64
}

func (l *limited) Read(p []byte) (int, error) {
	n, err := l.ReadCloser.Read(p)
	l.read += int64(n)
	if l.read > l.limit {
		return 0, tooLarge(l.limit)
	}
	return n, err
}

func tooLarge(limit int64) error {
	return podbridge.Errorf(podbridge.ErrInvalid, "the answer is larger than the limit of %d bytes", limit)
}

// ReadBody reads and closes an answer's body, of at most MaxBody bytes.
func ReadBody(op string, resp *http.Response) ([]byte, error) {
	defer resp.Body.Close()
	if resp.ContentLength > MaxBody {
		return nil, TransportError(op, tooLarge(MaxBody))
	}
	data, err := io.ReadAll(Limit(resp.Body, MaxBody))
	if err != nil {
		return nil, TransportError(op, err)
	}
	return data, nil
}

// ErrorBody reads and closes a failing answer's body, and returns what came of its
// first MaxErrorBody bytes.
func ErrorBody(resp *http.Response) []byte {
	defer resp.Body.Close()
	data, _ := io.ReadAll(io.LimitReader(resp.Body, MaxErrorBody)) // The status is the error; this is only its detail.
	return data
}

// Decode parses a JSON answer. An empty, null or malformed one is ErrTransient, so it
// is never taken for an empty list. The error quotes nothing of the answer.
func Decode[T any](op string, data []byte) (T, error) {
	var value T
	if string(bytes.TrimSpace(data)) == "null" || json.Unmarshal(data, &value) != nil {
		var zero T
		return zero, podbridge.Errorf(podbridge.ErrTransient, "%s: the answer (%d bytes) is not the JSON that was expected", op, len(data))
	}
	return value, nil
}
