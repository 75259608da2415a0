package clientkit

import (
	"archive/tar"
	"bytes"
	"io"
	"time"
)

// An Archive gathers the entries of a tar archive, in order. The zero value is empty.
type Archive struct{ entries []archiveEntry }

type archiveEntry struct {
	tar.Header
	content string
}

// Put adds an entry. The header needs no size and no time.
func (a *Archive) Put(header tar.Header, content string) {
	a.entries = append(a.entries, archiveEntry{header, content})
}

// Empty reports whether nothing has been put.
func (a *Archive) Empty() bool { return len(a.entries) == 0 }

// Pack returns the archive, in which all entries have the present time.
func (a *Archive) Pack() ([]byte, error) {
	var packed bytes.Buffer
	w, now := tar.NewWriter(&packed), time.Now().Truncate(time.Second)
	for _, entry := range a.entries {
		entry.Size, entry.ModTime = int64(len(entry.content)), now
		if err := w.WriteHeader(&entry.Header); err != nil {
			return nil, err
		}
		if _, err := io.WriteString(w, entry.content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return packed.Bytes(), err
}
