package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"kern/lib/kerntest"
)

func initialize(revision string) object {
	return object{"protocolVersion": revision, "capabilities": object{}, "clientInfo": object{"name": "test", "version": "1"}}
}

func TestEachRevisionGetsOnlyWhatItHas(t *testing.T) {
	l := user(t)
	for asked, want := range map[string]struct {
		agreed                 string
		annotations, structure bool
	}{
		"2024-11-05": {"2024-11-05", false, false},
		"2025-03-26": {"2025-03-26", true, false},
		"2025-06-18": {"2025-06-18", true, true},
		"2025-11-25": {"2025-11-25", true, true},
		"2026-07-28": {"2025-11-25", true, true}, // which has no handshake
		"1999-01-01": {"2025-11-25", true, true},
	} {
		s := l.serve()
		holds(t, string(s.call("initialize", initialize(asked)).Result), `"protocolVersion":"`+want.agreed)
		s.send(object{"jsonrpc": "2.0", "method": "notifications/initialized"})
		tools := string(s.call("tools/list", nil).Result)
		result := string(s.call("tools/call", object{"name": "list_files"}).Result)
		kerntest.Equal(t, asked+" has annotations", strings.Contains(tools, "readOnlyHint"), want.annotations)
		kerntest.Equal(t, asked+" has output schemas", strings.Contains(tools, "outputSchema"), want.structure)
		kerntest.Equal(t, asked+" has structured content", strings.Contains(result, "structuredContent"), want.structure)
		lacks(t, tools+result, "resultType")
		s.send("{")
		kerntest.Equal(t, asked+" has null ids", string(s.receive().ID) == "null", want.agreed < "2025-11-25")
		kerntest.Equal(t, "stderr", s.finish(), "")
	}
}

func TestStatelessRevision(t *testing.T) {
	s := user(t).serve()
	meta := object{"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": object{}}
	m := s.call("tools/call", object{"_meta": meta, "name": "run_code", "arguments": object{"code": "6 * 7"}})
	s.replyOf(m).shows("42")
	holds(t, string(m.Result), `"resultType":"complete"`, "io.modelcontextprotocol/serverInfo")
	holds(t, string(s.call("server/discover", object{"_meta": meta}).Result), `"2026-07-28"`, `"2024-11-05"`, `"ttlMs":0`, `"tools":{}`)
	holds(t, string(s.call("tools/list", object{"_meta": meta}).Result), `"cacheScope":"private"`)

	delete(meta, "io.modelcontextprotocol/clientCapabilities")
	kerntest.Equal(t, "the code with no capabilities", s.call("tools/list", object{"_meta": meta}).Error.Code, -32602)
	meta["io.modelcontextprotocol/protocolVersion"] = "2031-01-01"
	refusal := s.call("tools/list", object{"_meta": meta}).Error
	kerntest.Equal(t, "the code of an unknown revision", refusal.Code, -32022)
	holds(t, string(refusal.Data), `"requested":"2031-01-01"`, `"2026-07-28"`)
}

func TestBadArgumentsRunNothing(t *testing.T) {
	s := user(t).serve()
	touch := "open('ran', 'w')"
	for _, c := range []struct {
		tool      string
		arguments any
		says      string
	}{
		{"run_code", object{"code": touch, "timeout": 5}, `"timeout"`},
		{"run_code", object{"code": touch, "langauge": "python"}, "did you mean language?"},
		{"run_code", object{"code": touch, "language": "cobol"}, `"cobol"`},
		{"run_code", object{"code": 1}, "must be a string"},
		{"run_code", nil, `needs the argument "code"`},
		{"run_code", []string{touch}, "must be an object"},
		{"write_file", object{"path": "ran", "content": "", "mode": "a"}, `"mode"`},
		{"runcode", object{"code": touch}, "did you mean run_code?"},
	} {
		refusal := s.call("tools/call", object{"name": c.tool, "arguments": c.arguments}).Error
		kerntest.Equal(t, "the code for "+c.says, refusal.Code, -32602)
		holds(t, refusal.Message, c.says)
	}
	s.tool("list_files", nil).says("no files")

	var list struct {
		Tools []struct{ InputSchema object }
	}
	kerntest.Must(t, json.Unmarshal(s.call("tools/list", nil).Result, &list))
	kerntest.Equal(t, "tools", len(list.Tools), 4)
	for _, tool := range list.Tools {
		kerntest.Equal(t, "additionalProperties", tool.InputSchema["additionalProperties"], any(false))
	}
}

func TestBadLinesDoNotEndTheServer(t *testing.T) {
	s := user(t).serve()
	for line, code := range map[string]int{
		`{"jsonrpc": "2.0", "id": 1, "meth`: -32700,
		"\xff\xfe":                          -32700,
		strings.Repeat("[", 1<<20):          -32700,
		strings.Repeat("x", 65<<20):         -32600,
		`42`:                                -32600,
		`[]`:                                -32600,
		`{"id": 1, "method": "ping"}`:       -32600,
		`{"jsonrpc": "2.0", "id": null, "method": "ping"}`:                    -32600,
		`{"jsonrpc": "2.0", "id": 1, "method": "prompts/list"}`:               -32601,
		`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": [1]}`:  -32602,
		"\ufeff" + `{"jsonrpc": "2.0", "id": 1, "method": "ping"}` + "\r\n\r": 0,
	} {
		s.send(line)
		kerntest.Equal(t, fmt.Sprintf("the code for %.60q", line), s.receive().Error.Code, code)
	}
	for _, id := range []string{`0`, `-7`, `1.5`, `"1"`, `""`, `"\u0000x"`, `123456789012345678901234567890`} {
		s.send(request(json.RawMessage(id), "ping", nil))
		kerntest.Equal(t, "the id", string(s.receive().ID), id)
		s.send(cell(json.RawMessage(id), "'x' * 9000"))
		kerntest.Equal(t, "the id of a large reply", string(s.receive().ID), id)
	}
	s.send(`{"jsonrpc": "2.0", "id": 5, "result": {}}`)
	s.send(`{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 77}}`)
	s.python("1").shows("1")
}

func TestBatch(t *testing.T) {
	s := user(t).serve()
	s.send([]any{cell(1, "print('a')"), object{"jsonrpc": "2.0", "method": "notifications/initialized"}, request(2, "ping", nil), 3})
	var replies []message
	kerntest.Must(t, json.Unmarshal([]byte(s.line()), &replies))
	kerntest.Equal(t, "replies", len(replies), 3)
	s.replyOf(replies[2]).shows("a")
}

func TestCallsWaitButPingsAndCancellationsDoNot(t *testing.T) {
	s := user(t).serve("WORKSPACE=w")
	cancel := func(id any) {
		s.send(object{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": object{"requestId": id}})
	}
	s.send(cell("long", "open('started', 'w'); import time; time.sleep(600)"))
	s.send(cell(2, "open('cancelled', 'w')"))
	for id := 3; id < 10; id++ {
		s.send(cell(id, fmt.Sprintf("print(%d, end='', file=open('order', 'a'))", id)))
	}
	s.awaitFile("w/started")
	kerntest.Equal(t, "the reply to a ping", string(s.call("ping", nil).Result), "{}")
	s.send(cell(2, "1"))
	kerntest.Equal(t, "the code for an id in use", s.receive().Error.Code, -32600)
	cancel(2)
	cancel("long")
	for id := 3; id < 10; id++ {
		kerntest.Equal(t, "the next reply", string(s.receive().ID), fmt.Sprint(id))
	}
	kerntest.Equal(t, "the order", s.tool("read_file", object{"path": "order"}).text(), "3456789")
	kerntest.Equal(t, "the cancelled call ran", exists(s.Path("w/cancelled")), false)
	s.finish()
}

func TestProgress(t *testing.T) {
	s := user(t).serve()
	s.send(request(1, "tools/call", object{"name": "run_code", "arguments": object{"code": "sleep 2", "language": "sh"}, "_meta": object{"progressToken": 9}}))
	last := 0.0
	for m := s.receive(); m.Method != ""; m = s.receive() {
		if m.Method != "notifications/progress" || m.Params.ProgressToken != 9.0 || m.Params.Progress <= last {
			t.Errorf("after progress %v came %+v", last, m)
		}
		last = m.Params.Progress
	}
	kerntest.Equal(t, "there was progress twice", last >= 2, true)
	s.sh("sleep 0.3").shows() // with no token there is none
}

func TestEndOfInputWaitsForReplies(t *testing.T) {
	s := user(t).serve()
	_, err := fmt.Fprint(s.in, encode(cell(1, "import time; time.sleep(0.2); 'late'"))) // with no line break
	kerntest.Must(t, err)
	s.in.Close()
	s.replyOf(s.receive()).shows("'late'")
	s.finish()
}

func TestNothingIsLeftBehind(t *testing.T) {
	l := user(t)
	for _, signal := range []syscall.Signal{0, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGKILL} {
		s := l.serve()
		s.sh("mkdir -p a/b; touch a/b/c; chmod 0 a/b; chmod 500 a").exits(0)
		if signal != 0 {
			s.send(cell(1, "open('started', 'w'); import time; time.sleep(600)"))
			l.Shell("until [ -e tmp/*/workspace/started ]; do sleep 0.01; done").Exits(0)
		}
		processes := kerntest.Descendants(s.cmd.Process.Pid)
		if signal == 0 {
			s.finish()
		} else {
			kerntest.Must(t, s.cmd.Process.Signal(signal))
			s.cmd.Wait()
		}
		kerntest.AwaitEnd(t, processes...)
		if signal == syscall.SIGKILL { // the next server clears up
			s = l.serve()
			s.sh("true").shows()
			l.Shell("until [ $(ls -A tmp | wc -l) = 1 ]; do sleep 0.01; done").Exits(0)
			s.finish()
		}
		l.Shell("ls -A tmp").Prints()
	}
}
