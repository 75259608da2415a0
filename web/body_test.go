package web_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func podWithSpec(spec string) string {
	return `{"metadata": {"namespace": "shop", "name": "web"}, "spec": {` + spec + `}}`
}

func TestABodyWithinTheSizeLimitCannotExhaustTheBroker(t *testing.T) {
	h := handlerOf(t, newMemory())
	for spec, want := range map[string]string{
		`"containers": [` + strings.Repeat("{},", 5<<20) + `{}]`:            "more than the limit of 4194304 lines and list items",
		`"containers": [` + strings.Repeat("{},", 1<<16) + `{}]`:            "spec.containers: more than the limit of 65536 containers",
		`"containers": [{"resources": {"limits": {"cpu": "1e-99999999"}}}]`: "spec.containers[0].resources.limits[cpu]: must be a quantity",
		`"overhead": {"cpu": 1e99999999}`:                                   "spec.overhead[cpu]: must be a quantity",
	} {
		got := ask(h, "POST /createPod", podWithSpec(spec))
		assert.Equal(t, http.StatusBadRequest, got.Code)
		assert.Contains(t, got.Body.String(), want)
	}
}

func TestAnUnknownSpecFieldIsFoundHoweverLate(t *testing.T) {
	var unknown strings.Builder
	for i := range 200 {
		fmt.Fprintf(&unknown, `"newer%d": 1, `, i)
	}
	body := "{" + unknown.String() + podWithSpec(`"newer": true`)[1:]
	for _, request := range []string{"POST /createPod", "PUT /updatePod"} {
		got := ask(handlerOf(t, newMemory()), request, body)
		assert.Equal(t, http.StatusUnprocessableEntity, got.Code, request)
		assert.Contains(t, got.Body.String(), "spec.newer: ", request)
	}
}
