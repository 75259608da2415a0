package zuntest

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Image describes an image for plain containers. One that is not described is empty.
type Image struct {
	Entrypoint, Cmd []string
	// Files has the content of the image's files, by path.
	Files map[string]string
	// Links has the targets of its symbolic links, by path.
	Links map[string]string
	// Volumes are its VOLUMEs, which are mount points and so can't be removed.
	Volumes []string
	// Missing fails every pull. Password, if set, fails one without a login that has it.
	Missing  bool
	Password string
	// TimesOut fails every pull as a registry that does not answer would.
	TimesOut bool
	// StartError, if set, is why Docker can't start the process.
	StartError string
}

// An engineContainer is what Docker holds for a plain container, beside PlainContainer.State.
type engineContainer struct {
	entrypoint, command []string
	image               Image
	files               fileSystem
	log                 []logLine
	exitCode            int
	failedToStart       bool
	started, finished   time.Time
}

type logLine struct {
	at   time.Time
	text string
}

func (s *Server) pullAndCreate(r *plainRow, spec plainSpec) {
	image := s.opts.Images[r.Image]
	login, _ := s.findLogin(r.Login)
	if image.Missing || image.Password != "" && (login == nil || login.Password != image.Password) {
		r.fail("Error on pulling image: " + r.Image)
		return
	}
	if image.TimesOut {
		r.fail("Cannot download image from docker: Read timed out.")
		return
	}
	d := &r.docker
	d.image, d.files = image, newFileSystem(image, r.Mounts)
	for _, m := range spec.Mounts {
		if m.Type != "bind" {
			continue
		}
		content, err := base64.StdEncoding.DecodeString(m.Source)
		if err != nil || d.files.put(m.Destination, &entry{File: File{Content: string(content), Mode: 0o644}, mountPoint: true}) != nil {
			r.fail("Invalid Base 64 file data")
			return
		}
	}
	// Zun fills in each of the two by itself, where Docker would drop the CMD.
	d.entrypoint, d.command = spec.Entrypoint, spec.Command
	if len(d.entrypoint) == 0 {
		d.entrypoint = image.Entrypoint
	}
	if len(d.command) == 0 {
		d.command = image.Cmd
	}
	r.Argv = slices.Concat(d.entrypoint, d.command)
	// The CNI driver hands both to a shell, so Docker does not see an entrypoint to clear.
	if slices.Equal(d.entrypoint, []string{""}) && !s.opts.CNI {
		r.Argv = d.command
	}
	r.State, r.Status, r.detail, r.updated = "created", "Created", "Created", time.Now()
}

func (r *plainRow) start() {
	d := &r.docker
	switch {
	case r.State == "" || r.Deleting:
		return
	case d.image.StartError != "":
		d.exitCode, d.failedToStart = 127, true
		r.Mounts = nil // Zun detaches the volumes of a container that fails.
		r.fail("Docker internal error: " + d.image.StartError)
		return
	case r.State != "running":
		r.State, d.started = "running", time.Now()
		r.Runs++
	}
	r.Status, r.reason, r.updated = "Running", "", time.Now()
}

// stop ends the process with SIGTERM. The detail stays as it was.
func (r *plainRow) stop() {
	if r.State == "running" || r.State == "restarting" {
		r.State, r.docker.exitCode, r.docker.finished = "exited", 143, time.Now()
	}
	r.Status, r.reason, r.updated = "Stopped", "", time.Now()
}

// sync copies Docker's state into the status, and returns the detail that goes with it.
func (r *plainRow) sync() (detail string) {
	d := &r.docker
	switch {
	case r.State == "" || r.task != "":
		return r.detail
	case d.failedToStart:
		r.Status = "Created"
		return fmt.Sprintf("Exited(%d)  ago (error)", d.exitCode)
	case r.State == "running":
		r.Status = "Running"
		return "Up " + age(d.started)
	case r.State == "paused":
		r.Status = "Paused"
		return "Up " + age(d.started) + " (paused)"
	case r.State == "restarting":
		r.Status = "Restarting"
		return "Restarting"
	case r.State == "exited":
		r.Status = "Stopped"
		return fmt.Sprintf("Exited(%d) %s ago ", d.exitCode, age(d.finished))
	}
	return r.detail
}

func (r *plainRow) inspect() {
	before := r.Status
	detail := r.sync()
	if detail != r.detail || before != r.Status {
		r.detail, r.updated = detail, time.Now()
	}
}

func age(since time.Time) string {
	elapsed := time.Since(since)
	for _, unit := range []struct {
		name string
		size time.Duration
	}{{"days", 24 * time.Hour}, {"hours", time.Hour}, {"mins", time.Minute}, {"seconds", time.Second}} {
		if elapsed >= unit.size {
			return fmt.Sprint(int(elapsed/unit.size), " ", unit.name)
		}
	}
	return "None"
}

// putArchive hides Docker's reason for a failure, as Zun hides that of every 500.
func (s *Server) putArchive(c call, r *plainRow) answer {
	var body struct{ Data string }
	if bad, ok := c.decode(fields(map[string]rule{"data": anyText}, "data"), &body); !ok {
		return bad
	}
	archive, err := base64.StdEncoding.DecodeString(body.Data)
	if err != nil {
		return failure(http.StatusBadRequest, "base64-exception", "Invalid Base 64 file data")
	}
	if s.hostDown || r.docker.files.extract(c.URL.Query().Get("path"), archive) != nil {
		return serverError()
	}
	return answer{status: http.StatusOK}
}

// logs answers with one JSON string, which holds all runs.
func (s *Server) logs(c call, r *plainRow) answer {
	query := c.URL.Query()
	lines := r.docker.log
	if tail, err := strconv.Atoi(query.Get("tail")); err == nil && tail >= 0 {
		lines = lines[max(0, len(lines)-tail):]
	}
	since, err := strconv.ParseInt(query.Get("since"), 10, 64)
	if query.Has("since") && (err != nil || since <= 0) {
		return serverError() // Docker's Python client takes only a positive number.
	}
	var text strings.Builder
	for _, line := range lines {
		if line.at.Unix() < since {
			continue
		}
		if query.Get("timestamps") == "true" {
			text.WriteString(line.at.UTC().Format("2006-01-02T15:04:05.000000000Z "))
		}
		text.WriteString(line.text)
	}
	if s.hostDown || r.State == "" || !utf8.ValidString(text.String()) {
		return serverError()
	}
	return answer{http.StatusOK, text.String()}
}

// stats says that a container uses a quarter of its memory.
func (s *Server) stats(_ call, r *plainRow) answer {
	if s.hostDown || r.State != "running" {
		return serverError()
	}
	return answer{http.StatusOK, object{
		"CONTAINER": r.Name, "CPU %": 0.01, "MEM USAGE(MiB)": float64(r.MemoryMiB) / 4, "MEM LIMIT(MiB)": float64(r.MemoryMiB),
		"MEM %": 25.0, "BLOCK I/O(B)": "0/0", "NET I/O(B)": "3000/1000",
	}}
}
