package rpc

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/sourcegraph/jsonrpc2"
)

const (
	maxLineBytes = 64 << 20
	maxBatch     = 1000
)

// A stream is JSON-RPC with one message to a line. It answers what jsonrpc2 would
// hang up on, and stands in for what that lacks: batches, and ids that are negative.
type stream struct {
	in       *bufio.Reader
	queued   []json.RawMessage // the rest of a batch
	atEnd    func()            // before jsonrpc2 learns of the end, and drops what is unanswered
	onBroken func()
	noNullID bool

	mu      sync.Mutex
	out     io.Writer
	batches map[jsonrpc2.ID]*batch
}

// A batch is answered on one line, once each of its requests is.
type batch struct {
	unanswered int
	replies    [][]byte
}

// oddID starts the string that stands for an id which jsonrpc2 could not give back as it came.
const oddID = "\x00"

func parseID(raw json.RawMessage) (id jsonrpc2.ID, ok bool) {
	var text string
	if number, err := strconv.ParseUint(string(raw), 10, 63); err == nil {
		return jsonrpc2.ID{Num: number}, true
	} else if len(raw) == 0 || raw[0] != '"' && raw[0] != '-' && (raw[0] < '0' || raw[0] > '9') {
		return id, false
	} else if raw[0] != '"' || json.Unmarshal(raw, &text) != nil || bytes.HasPrefix([]byte(text), []byte(oddID)) {
		text = oddID + string(raw)
	}
	return jsonrpc2.ID{Str: text, IsString: true}, true
}

func (s *stream) ReadObject(v any) error {
	for len(s.queued) == 0 {
		line, tooLong, err := s.readLine()
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); tooLong {
			s.send(s.refusal(nil, jsonrpc2.CodeInvalidRequest, fmt.Sprintf("the line is over %d MiB", maxLineBytes>>20)))
		} else if len(line) > 0 {
			s.admitLine(line)
		} else if err != nil {
			s.atEnd()
			return io.EOF
		}
	}
	next := s.queued[0]
	s.queued = s.queued[1:]
	return v.(json.Unmarshaler).UnmarshalJSON(next)
}

func (s *stream) readLine() (line []byte, tooLong bool, err error) {
	for err = bufio.ErrBufferFull; err == bufio.ErrBufferFull; {
		var part []byte
		part, err = s.in.ReadSlice('\n')
		if tooLong = tooLong || len(line)+len(part) > maxLineBytes; tooLong {
			line = nil
		} else {
			line = append(line, part...)
		}
	}
	return line, tooLong, err
}

func (s *stream) admitLine(line []byte) {
	var members []json.RawMessage
	if line[0] != '[' || json.Unmarshal(line, &members) != nil {
		if _, reply := s.admit(line); reply != nil {
			s.send(reply)
		}
		return
	}
	if len(members) == 0 || len(members) > maxBatch {
		s.send(s.refusal(nil, jsonrpc2.CodeInvalidRequest, fmt.Sprintf("a batch has 1 to %d messages", maxBatch)))
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	b := &batch{}
	for _, member := range members {
		if id, reply := s.admit(member); reply != nil {
			b.replies = append(b.replies, reply)
		} else if id != nil && s.batches[*id] == nil {
			s.batches[*id] = b
			b.unanswered++
		}
	}
	s.sendIfWhole(b)
}

// admit queues a message for jsonrpc2 and returns its id, if it has one, or else returns the refusal.
func (s *stream) admit(message []byte) (_ *jsonrpc2.ID, reply []byte) {
	var m struct {
		JSONRPC, Method           any
		ID, Params, Result, Error json.RawMessage
	}
	if err := json.Unmarshal(message, &m); err != nil && !json.Valid(message) {
		return nil, s.refusal(nil, jsonrpc2.CodeParseError, "the line is not JSON: "+err.Error())
	}
	method, hasMethod := m.Method.(string)
	id, hasID := parseID(m.ID)
	switch {
	case m.Method == nil && (m.Result != nil || m.Error != nil): // a reply, though this server asks nothing
		return nil, nil
	case m.ID != nil && !hasID:
		return nil, s.refusal(nil, jsonrpc2.CodeInvalidRequest, "an id is a string or a number")
	case !hasMethod || m.JSONRPC != "2.0":
		return nil, s.refusal(m.ID, jsonrpc2.CodeInvalidRequest, `a request is an object with "jsonrpc": "2.0" and a "method"`)
	}
	clean, _ := json.Marshal(method) // of a string
	clean = append([]byte(`{"method":`), clean...)
	if m.Params != nil {
		clean = append(append(clean, `,"params":`...), m.Params...)
	}
	if !hasID {
		s.queued = append(s.queued, append(clean, '}'))
		return nil, nil
	}
	encodedID, _ := id.MarshalJSON() // likewise
	s.queued = append(s.queued, fmt.Appendf(clean, `,"id":%s}`, encodedID))
	return &id, nil
}

func (s *stream) refusal(id json.RawMessage, code int64, message string) []byte {
	reply := map[string]any{"jsonrpc": "2.0", "id": id, "error": jsonrpc2.Error{Code: code, Message: message}}
	if id == nil && s.noNullID {
		delete(reply, "id")
	}
	line, _ := json.Marshal(reply) // of valid parts
	return line
}

func (s *stream) WriteObject(v any) error {
	line, err := v.(json.Marshaler).MarshalJSON()
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.batches) == 0 && !bytes.HasPrefix(line, []byte(`{"id":"\u0000`)) {
		s.write(line)
		return nil
	}
	var reply map[string]json.RawMessage
	var id jsonrpc2.ID
	if err := errors.Join(json.Unmarshal(line, &reply), json.Unmarshal(reply["id"], &id)); err != nil {
		return err
	}
	reply["id"] = rawID(id)
	line, _ = json.Marshal(reply) // of valid parts
	s.answer(id, line)
	return nil
}

// rawID is an id as the client gave it.
func rawID(id jsonrpc2.ID) json.RawMessage {
	raw, odd := bytes.CutPrefix([]byte(id.Str), []byte(oddID))
	if !odd {
		raw, _ = id.MarshalJSON() // a string or a number
	}
	return raw
}

func (s *stream) sendResult(id jsonrpc2.ID, result json.RawMessage) {
	line := slices.Concat([]byte(`{"jsonrpc":"2.0","id":`), rawID(id), []byte(`,"result":`), result, []byte("}"))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer(id, line)
}

// skip says that a request will get no reply.
func (s *stream) skip(id jsonrpc2.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answer(id, nil)
}

func (s *stream) answer(id jsonrpc2.ID, reply []byte) {
	b := s.batches[id]
	if b == nil {
		if reply != nil {
			s.write(reply)
		}
		return
	}
	delete(s.batches, id)
	if b.unanswered--; reply != nil {
		b.replies = append(b.replies, reply)
	}
	s.sendIfWhole(b)
}

func (s *stream) sendIfWhole(b *batch) {
	if b.unanswered == 0 && len(b.replies) > 0 {
		s.write(fmt.Appendf(nil, "[%s]", bytes.Join(b.replies, []byte{','})))
	}
}

func (s *stream) send(line []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.write(line)
}

func (s *stream) sendRaw(line []byte, raw string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.write(line)
	if _, err := io.WriteString(s.out, raw); err != nil {
		s.onBroken()
	}
}

func (s *stream) write(line []byte) {
	if _, err := s.out.Write(append(line, '\n')); err != nil {
		s.onBroken()
	}
}

func (s *stream) Close() error { return nil }
