package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestItPrintsWhatTheManualShows(t *testing.T) {
	out, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	require.NoError(t, err)
	defer out.Close()
	stdout := os.Stdout
	os.Stdout = out
	main()
	os.Stdout = stdout

	printed, err := os.ReadFile(out.Name())
	require.NoError(t, err)
	shown, err := os.ReadFile("output.txt")
	require.NoError(t, err)
	assert.Equal(t, string(shown), string(printed))
}
