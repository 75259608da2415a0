package engineclient

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/docker/docker/pkg/stdcopy"
)

// frames reads the payloads of a multiplexed stream. Unlike stdcopy it needs no goroutine and no
// large buffer, and tells a stream that was cut from one that ended.
type frames struct {
	from   io.Reader
	stream stdcopy.StdType
	left   int64
}

// next goes on to a frame that has something left to read.
func (f *frames) next() error {
	for f.left == 0 {
		var header [8]byte
		if _, err := io.ReadFull(f.from, header[:]); err != nil {
			return err
		}
		f.stream, f.left = stdcopy.StdType(header[0]), int64(binary.BigEndian.Uint32(header[4:]))
		if f.stream == stdcopy.Systemerr {
			text, _ := io.ReadAll(io.LimitReader(f.from, min(f.left, 1024))) // What came is the message.
			return errors.New(string(text))
		} else if f.stream > stdcopy.Stderr {
			return errMalformed
		}
	}
	return nil
}

func (f *frames) Read(p []byte) (int, error) {
	if err := f.next(); err != nil {
		return 0, err
	}
	n, err := f.from.Read(p[:min(int64(len(p)), f.left)])
	f.left -= int64(n)
	if errors.Is(err, io.EOF) && f.left > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// split copies each payload to the writer of its stream.
func (f *frames) split(stdout, stderr io.Writer) error {
	for {
		if err := f.next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		to := stdout
		if f.stream == stdcopy.Stderr {
			to = stderr
		}
		if _, err := io.CopyN(to, f, f.left); err != nil {
			return err
		}
	}
}
