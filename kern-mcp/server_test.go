package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"kern/lib/kerntest"
	"kern/lib/version"
)

type object = map[string]any

// A server is kern-mcp, spoken to line by line.
type server struct {
	login
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	stderr bytes.Buffer
	lastID int
}

// command takes settings such as TIMEOUT=1, with no prefix.
func (l login) command(settings ...string) *exec.Cmd {
	cmd := l.Command("kern-mcp")
	cmd.Env = append([]string{}, l.Env...)
	for _, setting := range settings {
		cmd.Env = append(cmd.Env, "KERN_MCP_"+setting)
	}
	return cmd
}

func (l login) serve(settings ...string) *server { return l.start(l.command(settings...)) }

func (l login) start(cmd *exec.Cmd) *server {
	l.t.Helper()
	s := &server{login: l, cmd: cmd, lastID: 100}
	var err error
	s.in, err = cmd.StdinPipe()
	kerntest.Must(l.t, err)
	out, err := cmd.StdoutPipe()
	kerntest.Must(l.t, err)
	s.out, cmd.Stderr = bufio.NewReader(out), &s.stderr
	kerntest.Must(l.t, cmd.Start())
	l.t.Cleanup(func() { cmd.Wait() })
	return s
}

// finish ends the input, and returns the server's stderr.
func (s *server) finish() string {
	s.t.Helper()
	s.in.Close()
	rest, _ := io.ReadAll(s.out)
	if err := s.cmd.Wait(); err != nil || len(rest) > 0 {
		s.t.Fatalf("the server ended with %v, after %.500q\n%s", err, rest, &s.stderr)
	}
	return s.stderr.String()
}

func request(id any, method string, params object) object {
	return object{"jsonrpc": "2.0", "id": id, "method": method, "params": params}
}

func cell(id any, code string) object {
	return request(id, "tools/call", object{"name": "run_code", "arguments": object{"code": code}})
}

// send takes a line, or a value for one.
func (s *server) send(message any) {
	s.t.Helper()
	if _, isLine := message.(string); !isLine {
		message = encode(message)
	}
	_, err := fmt.Fprintln(s.in, message)
	kerntest.Must(s.t, err)
}

func encode(value any) string {
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

type message struct {
	ID, Result json.RawMessage
	Method     string
	Params     struct {
		ProgressToken any
		Progress      float64
		Message       string
	}
	Error struct {
		Code    int
		Message string
		Data    json.RawMessage
	}
}

func (s *server) line() string {
	s.t.Helper()
	line, err := s.out.ReadString('\n')
	if err != nil {
		s.t.Fatalf("the server ended with %v\n%s", s.cmd.Wait(), &s.stderr)
	}
	return line
}

func (s *server) receive() (m message) {
	s.t.Helper()
	kerntest.Must(s.t, json.Unmarshal([]byte(s.line()), &m))
	return m
}

func (s *server) call(method string, params object) message {
	s.t.Helper()
	s.lastID++
	s.send(request(s.lastID, method, params))
	m := s.receive()
	kerntest.Equal(s.t, "the id of the reply", string(m.ID), fmt.Sprint(s.lastID))
	return m
}

// A reply is a tool's.
type reply struct {
	Content []struct {
		Type, Text, MimeType string
		Data                 []byte
	}
	IsError           bool
	StructuredContent struct {
		Stdout, Stderr, Fault string
		Results               []string
	}
	t *testing.T
}

func (s *server) replyOf(m message) reply {
	s.t.Helper()
	if m.Error.Code != 0 {
		s.t.Fatal(m.Error.Message)
	}
	r := reply{t: s.t}
	kerntest.Must(s.t, json.Unmarshal(m.Result, &r))
	return r
}

func (s *server) tool(name string, arguments object) reply {
	s.t.Helper()
	return s.replyOf(s.call("tools/call", object{"name": name, "arguments": arguments}))
}

func (s *server) run(language, code string) reply {
	s.t.Helper()
	return s.tool("run_code", object{"code": code, "language": language})
}

func (s *server) python(code string) reply {
	s.t.Helper()
	return s.run("python", code)
}

func (s *server) sh(code string) reply {
	s.t.Helper()
	return s.run("sh", code)
}

func (s *server) write(path, content string) {
	s.t.Helper()
	s.tool("write_file", object{"path": path, "content": content}).succeeds()
}

func (s *server) awaitFile(name string) {
	s.t.Helper()
	kerntest.Eventually(s.t, name+" exists", func() bool { return exists(s.Path(name)) })
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// text has <image> for each image.
func (r reply) text() string {
	var blocks []string
	for _, block := range r.Content {
		blocks = append(blocks, map[string]string{"text": block.Text, "image": "<image>"}[block.Type])
	}
	return strings.Join(blocks, "\n")
}

func (r reply) succeeds() reply {
	r.t.Helper()
	if r.IsError {
		r.t.Fatalf("the tool failed:\n%.3000s", r.text())
	}
	return r
}

func (r reply) fails(phrases ...string) reply {
	r.t.Helper()
	if !r.IsError {
		r.t.Fatalf("the tool succeeded:\n%.3000s", r.text())
	}
	return r.says(phrases...)
}

func (r reply) says(phrases ...string) reply {
	r.t.Helper()
	holds(r.t, r.text(), phrases...)
	return r
}

func frame(code int) string { return fmt.Sprintf("[exit %d in kern %s]", code, version.Number) }

// exits checks for the frame of a cell with no fault.
func (r reply) exits(code int) reply {
	r.t.Helper()
	if !strings.HasSuffix(r.text(), frame(code)) || r.IsError != (code != 0) {
		r.t.Fatalf("want %s, got isError %v and:\n%.3000s", frame(code), r.IsError, r.text())
	}
	return r
}

// shows checks for success, and for the whole text.
func (r reply) shows(lines ...string) reply {
	r.t.Helper()
	kerntest.Equal(r.t, "the reply", r.exits(0).text(), strings.Join(append(lines, frame(0)), "\n"))
	return r
}

func (r reply) faults(code int, fault string) reply {
	r.t.Helper()
	kerntest.Equal(r.t, "the fault", r.StructuredContent.Fault, fault)
	return r.fails(fmt.Sprintf("[exit %d in kern %s, sandbox fault: %s: ", code, version.Number, fault))
}
