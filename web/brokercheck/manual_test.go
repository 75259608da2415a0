package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podbridge/podbridge/test/rig/manual"
)

// Only the last argument, the broker's URL, is replaced.
func TestTheManualsCommand(t *testing.T) {
	t.Parallel()
	for _, c := range manual.Commands(t, "go", "run", "github.com/podbridge/podbridge/web/brokercheck@latest") {
		code, output := checkBroker(t, "", c.Args[3:len(c.Args)-1]...)
		assert.Zero(t, code, output)
	}
}
