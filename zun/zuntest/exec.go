package zuntest

import (
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"
)

// ExecResult is what a command does in a plain container.
type ExecResult struct {
	// Output is stdout and stderr together.
	Output   string
	ExitCode int
	// TimesOut says that it runs for longer than Zun waits.
	TimesOut bool
}

func (s *Server) execute(c call, r *plainRow) answer {
	// Zun takes the command from the query too. This does not, since a URL may be logged.
	var body struct{ Command string }
	if bad, ok := c.decode(fields(map[string]rule{"command": anyText}, "command"), &body); !ok {
		return bad
	}
	argv, ok := splitWords(body.Command)
	switch {
	case !ok || s.hostDown:
		return serverError()
	case r.State != "running":
		return hostFailure(http.StatusConflict, "conflict", "Container "+r.UUID+" is not running")
	case c.URL.Query().Get("run") == "false":
		return answer{http.StatusOK, object{"output": nil, "exit_code": nil, "exec_id": strings.Repeat("e", 64), "proxy_url": s.terminalURL(c, r)}}
	}
	var result ExecResult
	if s.opts.Exec != nil {
		result = s.opts.Exec(r.Name, argv)
	} else {
		result = r.run(argv)
	}
	switch {
	case result.TimesOut:
		*c.delay = s.opts.ExecTimeout
		// Zun takes its own message, which holds the command, for a format string.
		if strings.Contains(body.Command, "%") {
			return serverError()
		}
		return hostFailure(http.StatusConflict, "conflict", "Timeout on executing command: "+body.Command)
	case !utf8.ValidString(result.Output):
		*c.delay = s.opts.ReplyTimeout
		return serverError()
	}
	return answer{http.StatusOK, object{"output": result.Output, "exit_code": result.ExitCode, "exec_id": nil, "proxy_url": nil}}
}

// run plays a few of busybox's commands.
func (r *plainRow) run(argv []string) ExecResult {
	last := argv[len(argv)-1]
	file, missing := r.docker.files.read(last)
	switch {
	case argv[0] == "echo":
		return ExecResult{Output: strings.Join(argv[1:], " ") + "\n"}
	case argv[0] == "true", argv[0] == "nc":
		return ExecResult{}
	case argv[0] == "false":
		return ExecResult{ExitCode: 1}
	case argv[0] == "sleep":
		return ExecResult{TimesOut: true}
	case len(argv) > 1 && (argv[0] == "env" || strings.Contains(argv[0], "=")):
		return r.run(argv[1:])
	case argv[0] != "cat" && argv[0] != "stat":
		return ExecResult{Output: "exec failed: executable file not found\n", ExitCode: 126}
	case argv[0] == "cat" && last == "/proc/1/cmdline":
		return ExecResult{Output: strings.Join(r.Argv, "\x00") + "\x00"}
	case missing != nil:
		return ExecResult{Output: missing.Error() + "\n", ExitCode: 1}
	case argv[0] == "stat":
		return ExecResult{Output: fmt.Sprintf("%o\n", file.Mode.Perm())}
	}
	return ExecResult{Output: file.Content}
}

// splitWords splits a command as Python's shlex.split does.
func splitWords(command string) (words []string, ok bool) {
	var word strings.Builder
	var quote rune
	var inWord, escaped bool
	for _, r := range command + " " {
		switch {
		case escaped:
			if quote == '"' && r != '"' && r != '\\' {
				word.WriteByte('\\')
			}
			word.WriteRune(r)
			escaped = false
		case r == '\\' && quote != '\'':
			escaped, inWord = true, true
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '\'' || r == '"'):
			quote, inWord = r, true
		case quote != 0 || !strings.ContainsRune(" \t\r\n", r):
			word.WriteRune(r)
			inWord = true
		case inWord:
			words = append(words, word.String())
			word.Reset()
			inWord = false
		}
	}
	return words, !inWord && len(words) > 0
}
