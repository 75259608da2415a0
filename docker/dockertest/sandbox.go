package dockertest

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"path"
	"strconv"
	"strings"
)

// script returns what plays one of the BusyBox scripts that dockerclient runs in a sandbox, or
// nil for another command. The stand-in has no shell, so it goes by the script's name.
func (s *Server) script(argv []string) func(p *Process, args []string) int {
	if len(argv) < 4 || argv[0] != "sh" {
		return nil
	}
	return map[string]func(*Process, []string) int{
		"podbridge-dial": s.dial, "podbridge-swap": s.swap, "podbridge-survey": s.survey, "podbridge-df": s.df, "podbridge-du": s.du,
		"podbridge-fsgroup": s.fsGroup,
	}[argv[3]]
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
	return 0
}

// swap takes a volume's directory, its new generation, "keep" or "drop" for the older ones.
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
	for name := range maps.Clone(files) {
		inside, ok := strings.CutPrefix(name, "/"+args[1]+"/")
		if link := "/" + inside; ok && !files.has(link) && files[path.Dir(link)].Mode.IsDir() {
			files[link] = File{Mode: fs.ModeSymlink | 0o777, Link: strings.Repeat("../", strings.Count(inside, "/")) + "..data" + link}
		}
	}
	maps.DeleteFunc(files, func(name string, f File) bool {
		top, _, _ := strings.Cut(name[1:], "/")
		dangling := f.Link != "" && !files.has(files.resolve(name))
		return dangling || strings.HasPrefix(top, "..2") && top < args[1] && args[2] == "drop"
	})
	return 0
}

// fsGroup takes an fsGroupChangePolicy, a group, and the names of volumes.
func (s *Server) fsGroup(p *Process, args []string) int {
	group, _ := strconv.Atoi(args[1])
	if err := s.with(p.Container.ID, func(b *box) error {
		for _, volume := range args[2:] {
			files, _, _ := b.locate("/volumes/" + volume)
			if root := files["/"]; args[0] == "OnRootMismatch" && root.GID == group && root.Mode&fs.ModeSetgid != 0 {
				continue
			}
			for name, f := range files {
				if f.GID, f.Mode = group, f.Mode|0o660; f.Mode.IsDir() {
					f.Mode |= fs.ModeSetgid | 0o110
				}
				files[name] = f
			}
		}
		return nil
	}); err != nil {
		return exitKilled
	}
	return 0
}

// The stand-in's machine.
const (
	// HostIP is its address.
	HostIP = "192.0.2.10"
	// DiskSize is the size of its disk, of which a quarter is in use besides its images.
	DiskSize = 100 << 30
)

func (s *Server) df(p *Process, _ []string) int {
	fmt.Fprintln(p.Stdout, DiskSize>>10, s.freeSpace()>>10)
	return 0
}

func (s *Server) survey(p *Process, args []string) int {
	defer fmt.Fprintln(p.Stdout, HostIP+"/24")
	return s.df(p, args)
}

// du takes the names of volumes.
func (s *Server) du(p *Process, names []string) int {
	var out strings.Builder
	if err := s.with(p.Container.ID, func(b *box) error {
		for _, name := range names {
			files, _, _ := b.locate("/volumes/" + name)
			fmt.Fprintf(&out, "%d\t%s\n", (files.size()+1023)>>10, name)
		}
		return nil
	}); err != nil {
		return exitKilled
	}
	fmt.Fprint(p.Stdout, out.String())
	return 0
}
