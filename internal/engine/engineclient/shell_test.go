package engineclient_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/podbridge/podbridge/docker/dockertest"
	"github.com/podbridge/podbridge/internal/engine/layout"
)

// A shell plays, on the stand-in, the few busybox commands that these tests use.
type shell struct {
	server *dockertest.Server
	ports  *ports
	*dockertest.Process
}

func (s shell) run() (code int) {
	if len(s.Argv) != 3 || s.Argv[0] != "sh" {
		return s.command(s.Argv)
	}
	for step := range strings.SplitSeq(s.Argv[2], ";") {
		words := strings.Fields(strings.TrimPrefix(strings.TrimSpace(step), "exec "))
		code = s.command(words)
		if words[0] == "exit" || s.Context.Err() != nil {
			break
		}
	}
	return code
}

func (s shell) command(words []string) int {
	id, last := s.Container.ID, words[len(words)-1]
	var err error
	switch file := (dockertest.File{}); {
	case words[0] == "echo" && slices.Contains(words, ">>"):
		file, _ = s.server.ReadFile(id, last)
		err = s.server.WriteFile(id, last, append(file.Data, words[1]+"\n"...))
	case words[0] == "echo" && last == ">&2":
		fmt.Fprintln(s.Stderr, words[1])
	case words[0] == "echo":
		fmt.Fprintln(s.Stdout, strings.Join(words[1:], " "))
	case words[0] == "cat" && len(words) == 1:
		_, err = io.Copy(s.Stdout, s.Stdin)
	case words[0] == "cat":
		file, err = s.server.ReadFile(id, last)
		_, _ = s.Stdout.Write(file.Data)
	case words[0] == "stat": // always with -c %a:%u:%g
		file, err = s.server.ReadFile(id, last)
		mode := file.Mode.Perm()
		if file.Mode&os.ModeSetgid != 0 {
			mode |= 0o2000
		}
		fmt.Fprintf(s.Stdout, "%o:%d:%d\n", uint32(mode), file.UID, file.GID)
	case words[0] == "printenv":
		for _, env := range s.Container.Config.Env {
			if value, ok := strings.CutPrefix(env, last+"="); ok {
				fmt.Fprintln(s.Stdout, value)
			}
		}
	case words[0] == "nc": // always with -ll -p PORT -e cat
		return s.listen(words[3], func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
	case words[0] == "httpd": // always with -f -p PORT, and no file to serve
		return s.listen(last, func(conn net.Conn) {
			if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
				fmt.Fprint(conn, "HTTP/1.0 404 Not Found\r\n\r\n")
			}
		})
	case words[0] == "true":
	case words[0] == "sleep":
		<-s.Context.Done()
		return 143
	case words[0] == "exit":
		code, _ := strconv.Atoi(last)
		return code
	default:
		return 1
	}
	if err != nil {
		return 1
	}
	return 0
}

// ports holds what serves each open port of the stand-in's pods, by "workload:port".
type ports struct{ open sync.Map }

// listen serves a port until the process is told to stop.
func (s shell) listen(port string, serve func(net.Conn)) int {
	key := s.Container.Config.Labels[layout.Workload] + ":" + port
	s.ports.open.Store(key, serve)
	defer s.ports.open.Delete(key)
	<-s.Context.Done()
	return 143
}

func (p *ports) dial(sandbox dockertest.Container, address string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(address)
	serve, ok := p.open.Load(sandbox.Config.Labels[layout.Workload] + ":" + port)
	if !ok {
		return nil, errors.New("refused")
	}
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		serve.(func(net.Conn))(far)
	}()
	return near, nil
}
