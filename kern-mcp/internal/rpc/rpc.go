// Package rpc serves JSON-RPC over a pair of streams, with MCP's cancellation.
package rpc

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/sourcegraph/jsonrpc2"
)

// A Call is one request.
type Call struct {
	ID     jsonrpc2.ID
	Method string
	Params json.RawMessage // never empty
	Done   chan struct{}   // closed after the reply, or in place of one

	conn   *jsonrpc2.Conn
	stream *stream
}

// ForbidNullIDs says whether later errors leave out an id that cannot be read, where JSON-RPC has null. Only a Handler may call it.
func (c *Call) ForbidNullIDs(forbid bool) { c.stream.noNullID = forbid }

// Notify sends a notification.
func (c *Call) Notify(method string, params any) { c.stream.send(notification(method, params)) }

// NotifyRaw sends a notification and, after its line, bytes that are no JSON. params must tell how many.
func (c *Call) NotifyRaw(method string, params any, raw string) {
	c.stream.sendRaw(notification(method, params), raw)
}

func notification(method string, params any) []byte {
	line, _ := json.Marshal(map[string]any{"jsonrpc": "2.0", "method": method, "params": params}) // of this program's own values
	return line
}

// A Handler gets the requests in order and must not wait. It returns a result or, for slow work, a Later.
type Handler func(*Call) (any, error)

// A Later gives a result in its own time. If ctx is done, the client has cancelled it and gets no reply.
type Later func(ctx context.Context) (any, error)

// Refuse is an error with a code of JSON-RPC's.
func Refuse(code int64, format string, args ...any) *jsonrpc2.Error {
	return &jsonrpc2.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// BadParams is the error for parameters that the method does not take.
func BadParams(format string, args ...any) error {
	return Refuse(jsonrpc2.CodeInvalidParams, format, args...)
}

// NoMethod is the error for a method that the server lacks.
func NoMethod(method string) error {
	return Refuse(jsonrpc2.CodeMethodNotFound, "there is no method %.80q", method)
}

const (
	maxPending = 4096
	// jsonrpc2 reads a result through three more times on its way out, which a large one is spared.
	largeResult = 8 << 10
)

type server struct {
	handle Handler
	stream *stream
	ctx    context.Context
	calls  sync.WaitGroup

	mu      sync.Mutex
	pending map[jsonrpc2.ID]context.CancelFunc
}

// Serve returns when the input ends, the output breaks or ctx is done. If patient, it first answers what the input has asked.
func Serve(ctx context.Context, in io.Reader, out io.Writer, patient bool, handle Handler) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &server{handle: handle, ctx: ctx, pending: map[jsonrpc2.ID]context.CancelFunc{}}
	s.stream = &stream{in: bufio.NewReaderSize(in, 64<<10), out: out, batches: map[jsonrpc2.ID]*batch{}, onBroken: stop, atEnd: func() {
		if patient {
			s.calls.Wait()
		}
	}}
	<-jsonrpc2.NewConn(ctx, s.stream, s).DisconnectNotify()
}

func (s *server) Handle(_ context.Context, conn *jsonrpc2.Conn, request *jsonrpc2.Request) {
	call := &Call{ID: request.ID, Method: request.Method, Params: json.RawMessage("{}"), Done: make(chan struct{}), conn: conn, stream: s.stream}
	if request.Params != nil && string(*request.Params) != "null" {
		call.Params = *request.Params
	}
	if request.Notif {
		s.notice(call)
		return
	}
	result, err := s.begin(request.ID, call)
	later, slow := result.(Later)
	if !slow || err != nil {
		s.reply(call, request.ID, result, err)
		return
	}
	// Before the next line is read, which may cancel it.
	ctx, cancel := context.WithCancel(s.ctx)
	s.mu.Lock()
	s.pending[request.ID] = cancel
	s.mu.Unlock()
	s.calls.Go(func() {
		defer cancel()
		result, err := later(ctx)
		s.mu.Lock()
		delete(s.pending, request.ID)
		s.mu.Unlock()
		if ctx.Err() == nil {
			s.reply(call, request.ID, result, err)
			return
		}
		s.stream.skip(request.ID)
		close(call.Done)
	})
}

func (s *server) begin(id jsonrpc2.ID, call *Call) (any, error) {
	s.mu.Lock()
	taken, count := s.pending[id] != nil, len(s.pending)
	s.mu.Unlock()
	if taken {
		return nil, Refuse(jsonrpc2.CodeInvalidRequest, "a request with this id is still being served")
	} else if count >= maxPending && call.Method != "ping" && call.Method != "ack" { // the waiting ones may depend on these
		return nil, Refuse(jsonrpc2.CodeInternalError, "%d requests are waiting already; wait for their replies", maxPending)
	}
	return s.handle(call)
}

func (s *server) notice(call *Call) {
	var params struct{ RequestID json.RawMessage }
	if call.Method != "notifications/cancelled" || json.Unmarshal(call.Params, &params) != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if id, ok := parseID(params.RequestID); ok && s.pending[id] != nil {
		s.pending[id]()
	}
}

// reply disregards errors, since a broken stream ends the server.
func (s *server) reply(call *Call, id jsonrpc2.ID, result any, err error) {
	defer close(call.Done)
	var encoded json.RawMessage
	if err == nil {
		encoded, err = json.Marshal(result)
	}
	if err == nil && len(encoded) > largeResult {
		s.stream.sendResult(id, encoded)
		return
	} else if err == nil {
		_ = call.conn.Reply(s.ctx, id, encoded)
		return
	}
	coded, ok := errors.AsType[*jsonrpc2.Error](err)
	if !ok {
		coded = Refuse(jsonrpc2.CodeInternalError, "%v", err)
	}
	_ = call.conn.ReplyWithError(s.ctx, id, coded)
}
