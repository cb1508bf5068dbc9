// Package sdk offers an engine to the SDKs, which are the program that started this one.
// Their calls run side by side, and file contents travel as host paths, not as JSON.
package sdk

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"syscall"

	"kern/kern-mcp/internal/engine"
	"kern/kern-mcp/internal/mcp"
	"kern/kern-mcp/internal/rpc"
	"kern/kern-mcp/internal/settings"
	"kern/kern-mcp/internal/workspace"
)

// A Server's Handle is an rpc.Handler.
type Server struct {
	engine  *engine.Engine
	kernels map[int]*kernel
	windows sync.Map // of each stream's number, a channel with a token for each notification not yet acknowledged
}

// windowSize bounds the output that waits in an SDK for a slow callback. Past it the cell waits.
const windowSize = 16

type kernel struct {
	*engine.Kernel
	lastCall <-chan struct{}
}

// NewServer serves e.
func NewServer(e *engine.Engine) *Server {
	return &Server{engine: e, kernels: map[int]*kernel{}}
}

// params has those of every method.
type params struct {
	Code     *string  `json:"code"`
	Language string   `json:"language"`
	Argv     []string `json:"argv"`
	Stdin    []byte   `json:"stdin"`
	TimeoutS *float64 `json:"timeout_s"`
	Kernel   int      `json:"kernel"`    // any number but 0 names one
	Stream   int      `json:"stream"`    // likewise for the notifications of output
	ForModel bool     `json:"for_model"` // the result has its content as MCP gives it, too

	Path     string `json:"path"`
	Host     string `json:"host"`
	MaxBytes int64  `json:"max_bytes"`
}

// Handle takes open, contract, run, ack, close_kernel, upload, download, list, snapshot and restore.
func (s *Server) Handle(call *rpc.Call) (any, error) {
	var p params
	decoder := json.NewDecoder(bytes.NewReader(call.Params))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&p); err != nil {
		return nil, rpc.BadParams("%s", strings.TrimPrefix(err.Error(), "json: "))
	}
	w := s.engine.Workspace
	do := func(work func() error) (any, error) {
		return rpc.Later(func(context.Context) (any, error) { return nil, withErrno(work()) }), nil
	}
	switch call.Method {
	case "open":
		return rpc.Later(func(ctx context.Context) (any, error) {
			spool, err := w.Private.Folder("spool")
			if err == nil {
				err = s.engine.Ready(ctx)
			}
			return map[string]string{"workspace": w.Path, "spool": spool}, err
		}), nil
	case "contract":
		return mcp.Contract(&s.engine.Settings, p.Kernel != 0), nil
	case "run":
		return s.run(call, &p)
	case "ack":
		if window, ok := s.windows.Load(p.Stream); ok && len(window.(chan struct{})) > 0 {
			<-window.(chan struct{})
		}
		return nil, nil
	case "close_kernel":
		k := s.kernel(p.Kernel)
		return k.after(call, func(context.Context) (any, error) {
			k.Close()
			return nil, nil
		}), nil
	case "upload":
		return do(func() error { return upload(w, p.Host, p.Path) })
	case "download":
		return do(func() error { return download(w, p.Path, p.Host, p.MaxBytes) })
	case "list":
		return rpc.Later(func(context.Context) (any, error) {
			entries, err := list(w, p.Path)
			return entries, withErrno(err)
		}), nil
	case "snapshot":
		return do(func() error { return w.Snapshot(p.Host) })
	case "restore":
		return do(func() error { return w.Restore(p.Host) })
	}
	return nil, rpc.NoMethod(call.Method)
}

// withErrno lets an SDK raise what its language has for a missing file and the like.
func withErrno(err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		return err
	}
	refusal := rpc.Refuse(codeSystem, "%v", err)
	refusal.SetError(int(errno))
	return refusal
}

// codeSystem is that of an error whose data is an errno.
const codeSystem = 1

func (s *Server) kernel(number int) *kernel {
	if s.kernels[number] == nil {
		s.kernels[number] = &kernel{Kernel: s.engine.NewKernel()}
	}
	return s.kernels[number]
}

// after keeps a kernel's calls in the order in which they were made.
func (k *kernel) after(call *rpc.Call, work rpc.Later) rpc.Later {
	previous := k.lastCall
	k.lastCall = call.Done
	return func(ctx context.Context) (any, error) {
		if previous != nil {
			<-previous
		}
		return work(ctx)
	}
}

type result struct {
	Stdout      string             `json:"stdout"`
	Stderr      string             `json:"stderr"`
	Truncated   bool               `json:"truncated"`
	ExitCode    int                `json:"exit_code"`
	Fault       engine.Fault       `json:"fault"`
	FaultDetail string             `json:"fault_detail"`
	Results     []engine.Display   `json:"results,omitempty"`
	Files       []workspace.Change `json:"files"`
	Notes       []string           `json:"notes,omitempty"`
	DurationMS  float64            `json:"duration_ms"`
	Content     []map[string]any   `json:"content,omitempty"`
}

func (s *Server) run(call *rpc.Call, p *params) (any, error) {
	request := engine.Request{Language: p.Language, Argv: p.Argv, Stdin: bytes.NewReader(p.Stdin)}
	if p.Code != nil {
		request.Code = *p.Code
	} else if p.Argv == nil {
		return nil, rpc.BadParams("the code must be a string")
	}
	if p.TimeoutS != nil {
		if err := settings.CheckTimeout(*p.TimeoutS); err != nil {
			return nil, rpc.BadParams("timeout_s: %v", err)
		}
		request.Timeout = settings.Seconds(*p.TimeoutS)
	}
	with := func(run func(context.Context, engine.Request) (*engine.Result, error)) rpc.Later {
		return func(ctx context.Context) (any, error) {
			if p.Stream != 0 {
				defer s.windows.Delete(p.Stream)
				request.OnOutput = s.openStream(ctx, call, p.Stream)
			}
			r, err := run(ctx, request)
			if err != nil {
				return nil, err
			}
			var content []map[string]any
			if p.ForModel {
				content = mcp.Content(r)
			}
			stdout, stderr := s.inline(call, "stdout", r.Stdout), s.inline(call, "stderr", r.Stderr)
			return result{stdout, stderr, r.Stdout.Omitted+r.Stderr.Omitted > 0, r.ExitCode, r.Fault, r.FaultDetail,
				r.Displays, r.Files, r.Notes, float64(r.Duration.Microseconds()) / 1000, content}, nil
		}
	}
	if p.Kernel == 0 {
		return with(s.engine.Run), nil
	}
	k := s.kernel(p.Kernel)
	return k.after(call, with(k.Run)), nil
}

const maxInline = 32 << 10

// inline returns what the reply is to hold of a stream: nothing of a long one,
// which is sent ahead as it is, since JSON would take most of the call's time.
func (s *Server) inline(call *rpc.Call, name string, output engine.Output) string {
	text := output.String()
	if len(text) <= maxInline {
		return text
	}
	call.NotifyRaw("raw", map[string]any{"id": call.ID, "name": name, "size": len(text)}, text)
	return ""
}

func (s *Server) openStream(ctx context.Context, call *rpc.Call, number int) func(string, []byte) {
	window := make(chan struct{}, windowSize)
	s.windows.Store(number, window)
	return func(name string, text []byte) {
		select {
		case window <- struct{}{}:
			call.Notify("output", map[string]any{"stream": number, "name": name, "text": string(text)})
		case <-ctx.Done():
		}
	}
}
