package enginespec

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFaultsAreCaught(t *testing.T) {
	doc, err := load()
	require.NoError(t, err)
	const create, created = "/v1.51/containers/create", `{"Id":"a","Warnings":[]}`
	for _, tc := range []struct {
		want, url, body, answer string
		status                  int
	}{
		{"", create + "?name=a", `{"Image":"a","HostConfig":{"Memory":1}}`, created, 201},
		{"no such operation", "/v1.51/pods", `{}`, created, 201},
		{"unknown parameter title", create + "?title=a", `{}`, created, 201},
		{"request.HostConfig.Memroy: unknown field", create, `{"HostConfig":{"Memroy":1}}`, created, 201},
		{"request.Env: string, want array", create, `{"Env":"A=b"}`, created, 201},
		{`"never" is not one of`, create, `{"HostConfig":{"RestartPolicy":{"Name":"never"}}}`, created, 201},
		{"answer.Warnings: missing", create, `{}`, `{"Id":"a"}`, 201},
		{"status 418", create, `{}`, `{}`, 418},
	} {
		r := httptest.NewRequest(http.MethodPost, tc.url, nil)
		rec := &recorder{ResponseWriter: httptest.NewRecorder(), status: tc.status}
		r.Header.Set("Content-Type", "application/json")
		rec.Header().Set("Content-Type", "application/json")
		rec.body.WriteString(tc.answer)
		faults := strings.Join(doc.faults(r, []byte(tc.body), rec), "\n")
		assert.Contains(t, faults, tc.want)
		assert.Equal(t, tc.want == "", faults == "", faults)
	}
}
