package newer_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge/internal/newer"
)

// A misspelt name would pass for an older version, and the tests that need it would be skipped.
func TestEveryFieldIsFoundInV037(t *testing.T) {
	_, isV037 := reflect.TypeFor[v1.PodSpec]().FieldByName("EvictionResponders")
	assert.True(t, newer.Complete() || !isV037)
}

func TestAFieldIsReadIfTheVersionHasIt(t *testing.T) {
	var c v1.Container
	require.NoError(t, json.Unmarshal([]byte(`{"restartPolicyRules": [{"action": "Restart", "exitCodes": {"operator": "In", "values": [7]}}]}`), &c))
	var want []newer.RestartRule
	if !reflect.ValueOf(c).IsZero() {
		want = []newer.RestartRule{{Action: "Restart", ExitCodes: &newer.ExitCodes{Operator: "In", Values: []int32{7}}}}
	}
	assert.Equal(t, want, newer.RestartRules(&c))
}
