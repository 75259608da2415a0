package spelling

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNearest(t *testing.T) {
	names := []string{"Pod", "command", "containers", "image", "port", "ports"}
	for word, want := range map[string]string{
		"pod": "Pod", "Node": "", "comand": "command", "contaienr": "containers", "iamge": "image",
		"Ports": "ports", "volumes": "", "": "",
	} {
		assert.Equal(t, want, Nearest(word, names), word)
	}
}
