// Package mcp offers an engine as tools of the Model Context Protocol.
package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"kern/kern-mcp/internal/engine"
	"kern/kern-mcp/internal/rpc"
	"kern/lib/version"
)

// A revision of the protocol is its date, so later ones compare greater.
type revision string

const (
	oldest          revision = "2024-11-05"
	withAnnotations revision = "2025-03-26"
	withStructure   revision = "2025-06-18"
	lastHandshake   revision = "2025-11-25"
	stateless       revision = "2026-07-28"
)

var revisions = []revision{stateless, lastHandshake, withStructure, withAnnotations, oldest}

const codeUnsupportedRevision = -32022

type object = map[string]any

var (
	serverInfo   = object{"name": "kern", "version": version.Number}
	capabilities = object{"tools": object{}}
)

// A Server's Handle is an rpc.Handler.
type Server struct {
	engine *engine.Engine
	kernel *engine.Kernel // or nil
	tools  []tool

	agreed   revision
	lastCall <-chan struct{} // closed once it has been answered
}

// NewServer serves e.
func NewServer(e *engine.Engine) *Server {
	s := &Server{engine: e, agreed: lastHandshake}
	if e.Settings.Kernel {
		s.kernel = e.NewKernel()
	}
	s.tools = s.defineTools()
	return s
}

// params has those of every method.
type params struct {
	Meta struct {
		Revision      revision        `json:"io.modelcontextprotocol/protocolVersion"`
		Capabilities  object          `json:"io.modelcontextprotocol/clientCapabilities"`
		ProgressToken json.RawMessage `json:"progressToken"`
	} `json:"_meta"`
	Revision  revision        `json:"protocolVersion"`
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

// Handle answers all but a tool's call at once.
func (s *Server) Handle(call *rpc.Call) (any, error) {
	var p params
	if err := json.Unmarshal(call.Params, &p); err != nil {
		return nil, rpc.BadParams("the params of %.80s are not what it takes: %v", call.Method, err)
	}
	speaking := s.agreed
	if asked := p.Meta.Revision; slices.Contains(revisions, asked) {
		speaking = asked
		call.ForbidNullIDs(speaking >= lastHandshake)
	} else if asked != "" {
		refusal := rpc.Refuse(codeUnsupportedRevision, "the protocol version %.40q is not supported", asked)
		refusal.SetError(object{"requested": asked, "supported": revisions})
		return nil, refusal
	}
	if speaking >= stateless && p.Meta.Capabilities == nil {
		return nil, rpc.BadParams("in %s each request needs io.modelcontextprotocol/clientCapabilities in its _meta", speaking)
	}

	switch call.Method {
	case "initialize":
		if s.agreed = p.Revision; !slices.Contains(revisions[1:], p.Revision) {
			s.agreed = lastHandshake
		}
		call.ForbidNullIDs(s.agreed >= lastHandshake)
		return object{"protocolVersion": s.agreed, "capabilities": capabilities, "serverInfo": serverInfo}, nil
	case "server/discover":
		return stateless.cacheable(object{"supportedVersions": revisions, "capabilities": capabilities}), nil
	case "ping":
		return speaking.finish(object{}), nil
	case "tools/list":
		var tools []object
		for _, t := range s.tools {
			tools = append(tools, t.describe(speaking))
		}
		return speaking.cacheable(object{"tools": tools}), nil
	case "tools/call":
		return s.queue(call, &p, speaking)
	}
	return nil, rpc.NoMethod(call.Method)
}

func (r revision) finish(result object) object {
	if r >= stateless {
		result["resultType"], result["_meta"] = "complete", object{"io.modelcontextprotocol/serverInfo": serverInfo}
	}
	return result
}

// cacheable forbids keeping a result, since the next start of this server may have other settings.
func (r revision) cacheable(result object) object {
	if r >= stateless {
		result["ttlMs"], result["cacheScope"] = 0, "private"
	}
	return r.finish(result)
}

// queue checks a tool's call now, and runs it after those that came before.
func (s *Server) queue(call *rpc.Call, p *params, speaking revision) (any, error) {
	t, args, err := s.parse(p.Name, p.Arguments)
	if err != nil {
		return nil, err
	}
	previous := s.lastCall
	s.lastCall = call.Done
	return rpc.Later(func(ctx context.Context) (any, error) {
		if token := p.Meta.ProgressToken; token != nil && string(token) != "null" {
			defer s.reportProgress(ctx, call, token, speaking)()
		}
		if previous != nil {
			<-previous // even if cancelled, since the next call waits only for this one
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		reply, err := t.run(ctx, args)
		if err != nil {
			reply = &toolReply{content: []object{text(ownWords(err.Error()))}, isError: true}
		}
		result := object{"content": reply.content, "isError": reply.isError}
		if reply.structured != nil && speaking >= withStructure {
			result["structuredContent"] = reply.structured
		}
		return speaking.finish(result), nil
	}), nil
}

const (
	firstProgress = 100 * time.Millisecond
	progressEvery = time.Second
)

// reportProgress goes on until stop is called. It also keeps a client's own timeout from running out.
func (s *Server) reportProgress(ctx context.Context, call *rpc.Call, token json.RawMessage, speaking revision) (stop func()) {
	began, stopping, stopped := time.Now(), make(chan struct{}), make(chan struct{})
	first := time.AfterFunc(firstProgress, func() {
		defer close(stopped)
		for count := 1; ctx.Err() == nil; count++ {
			notice := object{"progressToken": token, "progress": count}
			if stage := s.engine.Preparing(); speaking >= withAnnotations && stage != "" {
				notice["message"] = stage
			} else if speaking >= withAnnotations {
				notice["message"] = fmt.Sprintf("%.0f s so far", time.Since(began).Seconds())
			}
			call.Notify("notifications/progress", notice)
			select {
			case <-stopping:
				return
			case <-time.After(progressEvery):
			}
		}
	})
	return func() {
		if !first.Stop() {
			close(stopping)
			<-stopped
		}
	}
}
