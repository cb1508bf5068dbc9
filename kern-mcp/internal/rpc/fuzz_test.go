package rpc

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/sourcegraph/jsonrpc2"
)

// No line hangs the connection up or leaves a batch open, and every reply is one line of JSON.
func FuzzLines(f *testing.F) {
	const ping = `{"jsonrpc":"2.0","method":"ping"`
	for _, lines := range []string{
		ping + `,"id":1,"params":{}}`, "\ufeff" + ping + `,"id":-1.5}` + "\r\n", ping + `,"id":"\u0000"}`, ping + `,"id":null}`, ping + "}",
		"[" + ping + `,"id":1},` + ping + `,"id":1},7]`, "[]", "{", `{"id":1,"result":0}`, "\xff\n\n",
	} {
		f.Add(lines)
	}
	f.Fuzz(func(t *testing.T, lines string) {
		var out bytes.Buffer
		s := &stream{in: bufio.NewReader(strings.NewReader(lines + "\n" + ping + `,"id":"last"}`)), out: &out, atEnd: func() {}, batches: map[jsonrpc2.ID]*batch{}}
		for {
			var request jsonrpc2.Request
			if err := s.ReadObject(&request); err == io.EOF {
				break
			} else if err != nil {
				t.Fatal(err)
			}
			if !request.Notif {
				if err := s.WriteObject(&jsonrpc2.Response{ID: request.ID, Result: new(json.RawMessage("0"))}); err != nil {
					t.Fatal(err)
				}
			}
		}
		for reply := range bytes.Lines(out.Bytes()) {
			if !json.Valid(reply) {
				t.Fatalf("it replies %q", reply)
			}
		}
		if len(s.batches) > 0 || !strings.Contains(out.String(), `"id":"last"`) {
			t.Fatalf("it replies only %q", &out)
		}
	})
}
