package hypertest

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"path"
	"strings"
)

// script returns what plays one of the BusyBox scripts that hyperclient runs in a sandbox, or
// nil for another command. The stand-in has no shell, so it goes by the script's name.
func (s *Server) script(argv []string) func(p *Process, args []string) int {
	if len(argv) < 4 || argv[0] != "sh" {
		return nil
	}
	return map[string]func(*Process, []string) int{"podbridge-dial": s.dial, "podbridge-swap": s.swap}[argv[3]]
}

// dial takes a timeout, a host and a port.
func (s *Server) dial(p *Process, args []string) int {
	var conn net.Conn
	if s.opts.Dial != nil {
		conn, _ = s.opts.Dial(p.Container, net.JoinHostPort(args[1], args[2]))
	}
	if conn == nil {
		fmt.Fprintf(p.Stderr, "nc: can't connect to remote host (%s): Connection refused\n", args[1])
		return 1
	}
	defer conn.Close()
	fmt.Fprint(p.Stdout, "+")
	go func() {
		_, _ = io.Copy(conn, p.Stdin)
		_ = conn.Close()
	}()
	_, _ = io.Copy(p.Stdout, conn)
	fmt.Fprint(p.Stderr, ".")
	return 0
}

// swap takes a volume's directory, its new generation, "keep" or "drop" for the older ones,
// and pairs of a link and its target.
func (s *Server) swap(p *Process, args []string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.find(p.Container.ID)
	if b == nil {
		return exitKilled
	}
	files, _, _ := b.locate(args[0])
	if !files.has("/" + args[1]) {
		return 1
	}
	files["/..data"] = File{Mode: fs.ModeSymlink | 0o777, Link: args[1]}
	for pairs := args[3:]; len(pairs) > 1; pairs = pairs[2:] {
		if name := path.Join("/", pairs[0]); pairs[1] != "" && !files.has(name) {
			files[name] = File{Mode: fs.ModeSymlink | 0o777, Link: pairs[1]}
		}
	}
	maps.DeleteFunc(files, func(name string, f File) bool {
		top, _, _ := strings.Cut(name[1:], "/")
		dangling := f.Link != "" && !files.has(files.resolve(name))
		return dangling || strings.HasPrefix(top, "..2") && top < args[1] && args[2] == "drop"
	})
	return 0
}
