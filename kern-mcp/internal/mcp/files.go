package mcp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"kern/lib/cli"
)

const (
	maxTextFileBytes = 256 << 10
	maxEntries       = 1000
)

func (s *Server) fileTools() []tool {
	path := parameter{name: "path", description: "The file's path, relative to /workspace."}
	return []tool{{
		name: "write_file", title: "Write a file", idempotent: true, run: s.writeFile,
		description: "Create or replace a UTF-8 text file in /workspace, where run_code finds it. Missing folders are made.",
		parameters:  []parameter{path, {name: "content", description: "The whole text of the file."}},
		output:      record(object{"path": typed("string"), "size": typed("integer")}),
	}, {
		name: "read_file", title: "Read a file", readOnly: true, idempotent: true, run: s.readFile,
		description: fmt.Sprintf("Read a file in /workspace: UTF-8 text of up to %d KiB, or a PNG, JPEG, GIF or WebP image.", maxTextFileBytes>>10),
		parameters:  []parameter{path},
	}, {
		name: "list_files", title: "List files", readOnly: true, idempotent: true, run: s.listFiles,
		description: fmt.Sprintf("List the files in /workspace, at any depth, with their sizes: up to %d, the shallowest first.", maxEntries),
		parameters:  []parameter{{name: "path", description: "The folder to list, relative to /workspace.", byDefault: "."}},
		output: record(object{
			"files":    listOf(record(object{"path": typed("string"), "size": typed("integer"), "kind": typed("string")})),
			"complete": typed("boolean"),
		}),
	}}
}

func (s *Server) writeFile(_ context.Context, args map[string]string) (*toolReply, error) {
	path, size := args["path"], len(args["content"])
	if err := s.engine.Workspace.Write(path, strings.NewReader(args["content"]), int64(size)); err != nil {
		return nil, err
	}
	return &toolReply{content: []object{text(fmt.Sprintf("wrote %d bytes to %s", size, cli.Printable(path)))}, structured: object{"path": path, "size": size}}, nil
}

func (s *Server) readFile(_ context.Context, args map[string]string) (*toolReply, error) {
	path := args["path"]
	file, size, err := s.engine.Workspace.Read(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxImageBytes+1))
	if err != nil {
		return nil, err
	}
	switch block, _, err := imageBlock(data); {
	case err == nil:
		return &toolReply{content: []object{block}}, nil
	case err != errNoImage:
		return nil, fmt.Errorf("%s: %w", path, err)
	case len(data) > maxTextFileBytes:
		return nil, fmt.Errorf("%s has %d bytes, and read_file takes up to %d; print a part of it with run_code", path, size, maxTextFileBytes)
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		return nil, fmt.Errorf("%s is neither UTF-8 text nor an image; decode it with run_code", path)
	}
	return &toolReply{content: []object{text(string(data))}}, nil
}

func (s *Server) listFiles(_ context.Context, args map[string]string) (*toolReply, error) {
	entries, complete, err := s.engine.Workspace.List(args["path"], maxEntries)
	if err != nil {
		return nil, err
	}
	var page page
	for _, entry := range entries {
		switch name := ownWords(cli.Printable(entry.Path)); entry.Kind {
		case "file":
			page.add(fmt.Sprintf("%s (%d bytes)", name, entry.Size))
		case "folder":
			page.add(name + "/")
		default:
			page.add(fmt.Sprintf("%s (%s)", name, entry.Kind))
		}
	}
	if len(entries) == 0 {
		page.add("[kern: no files]")
	} else if !complete {
		page.add("[kern: there are more; list a folder by itself]")
	}
	return &toolReply{content: page.finish(), structured: object{"files": entries, "complete": complete}}, nil
}
