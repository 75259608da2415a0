package dockertest

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/docker/docker/api/types/container"
)

// hijacked answers by taking the connection over for streams.
func (s *Server) hijacked(c call, tty bool, converse func(in io.Reader, out net.Conn)) reply {
	return func(w http.ResponseWriter) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			s.fail(http.StatusInternalServerError, "%v", err)(w)
			return
		}
		defer conn.Close()
		head := "200 OK"
		if c.Header.Get("Upgrade") != "" {
			head = "101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp"
		}
		fmt.Fprintf(conn, "HTTP/1.1 %s\r\nContent-Type: %s\r\n\r\n", head, streamType(c, tty))
		converse(buffered, conn)
	}
}

// attachTo sends what a running container writes from now on, until the run ends.
func (s *Server) attachTo(c call, b *box) reply {
	if b.status != container.StateRunning {
		return s.fail(http.StatusConflict, "container %s is not running", b.id)
	}
	from, ended, stdin := len(b.output), b.ended, b.stdin
	return s.hijacked(c, b.config.Tty, func(in io.Reader, out net.Conn) {
		ctx := c.Context()
		if c.flag("stdin") && stdin != nil {
			if b.config.StdinOnce {
				// The end of the input ends the request's context, but the output goes on.
				ctx = context.WithoutCancel(ctx)
			}
			go func() {
				_, _ = io.Copy(stdin, in)
				if b.config.StdinOnce {
					_ = stdin.Close()
				}
			}()
		}
		s.follow(ctx, b, from, ended, func(entries []entry) {
			for _, e := range entries {
				frame(out, b.config.Tty, e.stream, e.line)
			}
		})
	})
}

func (s *Server) resizeTerminal(c call) reply {
	if c.query("h") == "" || c.query("w") == "" {
		return s.fail(http.StatusBadRequest, "invalid resize height or width")
	}
	return code(http.StatusOK)
}
