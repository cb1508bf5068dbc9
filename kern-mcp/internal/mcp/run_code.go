package mcp

import (
	"context"
	"fmt"
	"strings"

	"kern/kern-mcp/internal/engine"
	"kern/kern-mcp/internal/settings"
)

// MaxOutputBytes bounds each stream of a cell, and each value that it shows, for a model's context.
const MaxOutputBytes = 16 << 10

func (s *Server) defineTools() []tool {
	return append([]tool{{
		name: "run_code", title: "Run code in a sandbox", description: Contract(&s.engine.Settings, s.kernel != nil),
		parameters: []parameter{
			{name: "code", description: "The source to run."},
			{name: "language", description: "What the code is written in.", byDefault: "python", choices: engine.Languages},
		},
		output: cellSchema, openWorld: len(s.engine.Settings.EgressAllow) > 0, run: s.runCode,
	}}, s.fileTools()...)
}

// Contract tells the model what holds for this server, and nothing of what holds for others.
func Contract(settings *settings.Settings, persistent bool) string {
	var b strings.Builder
	b.WriteString("Run code in a sandbox on the user's machine. ")
	if persistent {
		b.WriteString("Python runs in one persistent interpreter: variables, imports and definitions carry over from call to call, " +
			"unless a reply says that they are lost. Other languages share only the files in /workspace, the working folder. ")
	} else {
		b.WriteString("Every call runs in a fresh box: no variable, import or process carries over, only the files in /workspace, " +
			"the working folder. Make each call self-contained. ")
	}
	if len(settings.EgressAllow) == 0 {
		b.WriteString("There is no network, so nothing can be installed or downloaded. ")
	} else {
		fmt.Fprintf(&b, "The network reaches only %s. ", strings.Join(settings.EgressAllow, ", "))
	}
	b.WriteString("The rest of the file system is read-only")
	for _, mount := range settings.Mounts {
		if mount.Writable {
			fmt.Fprintf(&b, ", but for %s", mount.Target)
		}
	}
	if settings.TmpfsMB > 0 {
		fmt.Fprintf(&b, ", but for %d MiB of scratch space in /tmp", settings.TmpfsMB)
	}
	fmt.Fprintf(&b, ". A call has %g s", settings.TimeoutS)
	if settings.MemoryMB > 0 {
		fmt.Fprintf(&b, " and %d MiB of memory", settings.MemoryMB)
	}
	b.WriteString(". The reply has stdout and stderr (their head and tail, if long), the value of the last expression, whatever is passed to " +
		"display(), matplotlib figures as images, the files that changed, and last the sandbox's own line with the exit code.")
	if settings.Image == "" {
		b.WriteString(" Python 3.12 has numpy, pandas and matplotlib; Node is version 22.")
	}
	return b.String()
}

func (s *Server) runCode(ctx context.Context, args map[string]string) (*toolReply, error) {
	request, run := engine.Request{Code: args["code"], Language: args["language"]}, s.engine.Run
	if s.kernel != nil && request.Language == "python" {
		run = s.kernel.Run
	}
	result, err := run(ctx, request)
	if err != nil {
		return nil, err
	}
	return render(result), nil
}
