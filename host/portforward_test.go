package host

import (
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSpliceOutlastsTheCallersInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, pod := net.Pipe()
		defer ours.Close()
		go func() {
			request := make([]byte, len("ask"))
			_, _ = io.ReadFull(pod, request)
			for range 3 {
				time.Sleep(drainTimeout - time.Second)
				_, _ = pod.Write(request)
			}
		}()
		answers := make(chanWriter, 3)
		began := time.Now()
		splice(t.Context(), struct {
			io.Reader
			io.Writer
		}{strings.NewReader("ask"), answers}, ours)
		assert.Equal(t, "askaskask", <-answers+<-answers+<-answers)
		assert.Equal(t, 4*drainTimeout-3*time.Second, time.Since(began), "it ends once the pod is silent")
	})
}

type chanWriter chan string

func (w chanWriter) Write(data []byte) (int, error) {
	w <- string(data)
	return len(data), nil
}
