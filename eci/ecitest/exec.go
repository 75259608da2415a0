package ecitest

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"sync"

	"github.com/gorilla/websocket"
)

// The manual gives the number of words. The total is what others' clients assume.
const (
	maxExecWords = 20
	maxExecBytes = 2048
)

// Each message of a command's stream starts with one of these bytes. ECI does not document
// that: it is what others' clients read and write.
const (
	channelStdin = iota
	channelStdout
	channelStderr
)

// execPath is where a command's stream is served.
const execPath = "/exec/"

// Process is a command that a client runs in a container.
type Process struct {
	GroupID, Container string
	Command            []string
	// TTY says that the client asked for a terminal.
	TTY bool
	// Stdin is nil unless the client asked for it. It ends only when the client leaves.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// A pendingExec is a command whose stream has not been opened yet.
type pendingExec struct {
	Process
	hasStdin bool
}

// exec answers with the path of a stream, which ServeHTTP completes to a URI. The command
// starts when that is opened.
func (s *Server) exec(p params) (answer, *apiError) {
	c, err := s.containerOf(p)
	if err != nil {
		return nil, err
	}
	process := Process{GroupID: p["ContainerGroupId"], Container: c.Name, TTY: p["TTY"] == "true"}
	switch {
	case json.Unmarshal([]byte(p["Command"]), &process.Command) != nil || len(process.Command) == 0:
		return nil, invalid("InvalidParameter", "The parameter Command is no JSON array of strings.")
	case len(process.Command) > maxExecWords || len(p["Command"]) > maxExecBytes:
		return nil, invalid("InvalidParameter.LengthExceeded", "The parameter Command is too long.")
	case p["Sync"] == "true" && process.TTY:
		return nil, invalid("InvalidParameter", "The parameter Sync takes no TTY.")
	case c.CurrentState.State != running:
		return nil, invalid("IncorrectStatus", "The container does not run.")
	case p["Sync"] == "true":
		// Other requests go on while the command runs.
		s.mu.Unlock()
		defer s.mu.Lock()
		return answer{"SyncResponse": s.output(process)}, nil
	}
	ticket := rand.Text()
	s.execs[ticket] = pendingExec{process, p["Stdin"] != "false"}
	return answer{"WebSocketUri": execPath + "?s=" + ticket}, nil
}

func (s *Server) output(p Process) string {
	if s.opts.Exec == nil {
		return ""
	}
	return s.opts.Exec(p.GroupID, p.Container, p.Command)
}

// serveExec runs a command on its stream. A URI serves once.
func (s *Server) serveExec(w http.ResponseWriter, r *http.Request) {
	ticket := r.URL.Query().Get("s")
	s.mu.Lock()
	pending, ok := s.execs[ticket]
	delete(s.execs, ticket)
	s.mu.Unlock()
	if !ok {
		http.Error(w, "The URI is not valid.", http.StatusForbidden)
		return
	}
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has answered.
	}
	defer conn.Close()

	var writing sync.Mutex
	process := pending.Process
	process.Stdout, process.Stderr = channel{conn, &writing, channelStdout}, channel{conn, &writing, channelStderr}
	if process.TTY {
		process.Stderr = process.Stdout
	}
	stdin, typed := io.Pipe()
	if pending.hasStdin {
		process.Stdin = stdin
	}
	left := make(chan struct{})
	go func() {
		defer close(left)
		typed.CloseWithError(copyStdin(typed, conn))
	}()
	// Writes fail only if the client has left.
	if s.opts.Stream != nil {
		s.opts.Stream(process)
	} else {
		_, _ = io.WriteString(process.Stdout, s.output(process))
	}
	stdin.Close()
	_ = conn.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""))
	<-left
}

// copyStdin reads until the client leaves, also after the command has ended.
func copyStdin(stdin io.Writer, conn *websocket.Conn) error {
	for {
		_, message, err := conn.ReadMessage()
		if err != nil {
			return err
		}
		if len(message) > 0 && message[0] == channelStdin {
			_, _ = stdin.Write(message[1:]) // What nothing reads is lost.
		}
	}
}

// A channel writes one of a command's outputs to its stream.
type channel struct {
	conn    *websocket.Conn
	writing *sync.Mutex
	number  byte
}

func (c channel) Write(data []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	return len(data), c.conn.WriteMessage(websocket.BinaryMessage, append([]byte{c.number}, data...))
}
