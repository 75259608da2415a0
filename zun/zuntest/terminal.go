package zuntest

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/gorilla/websocket"
)

// terminalPath stands for Zun's WebSocket proxy, which is a server of its own.
const terminalPath = "/terminal"

// endOfInput is what Ctrl-D sends.
const endOfInput = 4

// terminalURL returns the proxy's address for one connection to a container.
func (s *Server) terminalURL(c call, r *plainRow) string {
	token := s.newUUID()
	s.terminals[token] = true
	return "ws" + strings.TrimPrefix(origin(c.Request), "http") + terminalPath + "?token=" + token + "&uuid=" + r.UUID
}

func (s *Server) attachPlain(c call, r *plainRow) answer {
	if !r.Stdin {
		return failure(http.StatusBadRequest, "no-interactive-flag", "Container doesn't support to be attached, please check the interactive set properly")
	}
	return answer{http.StatusOK, s.terminalURL(c, r)}
}

func resizeTerminal(c call, r *plainRow) answer {
	width, _ := strconv.Atoi(c.URL.Query().Get("w"))
	height, _ := strconv.Atoi(c.URL.Query().Get("h"))
	if width < 1 || height < 1 {
		return failure(http.StatusBadRequest, "schema-validation-error", "Invalid input for query parameters.")
	}
	r.TerminalSize = fmt.Sprint(width, "x", height)
	return answer{status: http.StatusOK}
}

// serveTerminal plays a process that echoes its input until Ctrl-D. As with Zun, all that
// tells of its end is that the socket closes.
func (s *Server) serveTerminal(w http.ResponseWriter, r *http.Request) {
	unlock := s.lock()
	known := s.terminals[r.URL.Query().Get("token")]
	unlock()
	if !known {
		http.Error(w, "invalid token", http.StatusForbidden)
		return
	}
	socket, err := (&websocket.Upgrader{Subprotocols: []string{"binary"}}).Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has answered.
	}
	defer socket.Close()
	for {
		_, input, err := socket.ReadMessage()
		input, _, ended := bytes.Cut(input, []byte{endOfInput})
		if err != nil || socket.WriteMessage(websocket.BinaryMessage, input) != nil {
			return
		}
		if ended {
			_ = socket.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, "Target closed")) // It ends either way.
			return
		}
	}
}
