package zun

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var details = []struct {
	text  string
	want  exit
	known bool
}{
	{"Exited(0) 5 mins ago ", exit{}, true},
	{"Exited(3) 5 mins ago ", exit{code: 3}, true},
	{"Exited(137) None ago ", exit{code: 137}, true},
	{"Exited(-1) 2 days ago ", exit{code: -1}, true},
	{"Exited(127) 5 mins ago (error)", exit{code: 127, runtimeError: true}, true},
	{"Exited(128)  ago (error)", exit{code: 128, runtimeError: true}, true},
	{"Exited(0)  ago (error)", exit{runtimeError: true}, false},
	{"Exited(None) 5 mins ago ", exit{}, false},
	{"Exited() 5 mins ago ", exit{}, false},
	{"Exited(4294967296) 1 seconds ago ", exit{}, false},
	{"Exited(-0) 1 seconds ago ", exit{}, false},
	{"Exited(+3) 1 seconds ago ", exit{}, false},
	{"Exited(0x0) 1 seconds ago ", exit{}, false},
	{"Exited(0", exit{}, false},
	{"Up 2 hours", exit{}, false},
	{"Up 2 hours (paused)", exit{}, false},
	{"Up None Exited(0)", exit{}, false},
	{"Created", exit{}, false},
	{"Restarting", exit{}, false},
	{"Dead", exit{}, false},
	{"", exit{}, false},
}

func TestParseExit(t *testing.T) {
	for _, tc := range details {
		got, known := parseExit(tc.text)
		assert.Equal(t, tc.known, known, tc.text)
		assert.Equal(t, tc.want, got, tc.text)
	}
}

// A code is known only if the text spells out that very code.
func FuzzParseExit(f *testing.F) {
	for _, tc := range details {
		f.Add(tc.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, known := parseExit(text)
		if known && !strings.HasPrefix(text, fmt.Sprintf("Exited(%d)", got.code)) {
			t.Fatalf("%q gave the code %d", text, got.code)
		}
		if known && got.code == 0 && strings.HasSuffix(text, "(error)") {
			t.Fatalf("%q gave a success", text)
		}
	})
}
