// Command kern-mcp is a code interpreter for agents, over stdio.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"kern/kern-mcp/internal/engine"
	"kern/kern-mcp/internal/mcp"
	"kern/kern-mcp/internal/rpc"
	"kern/kern-mcp/internal/sdk"
	"kern/kern-mcp/internal/settings"
	"kern/lib/cli"
	"kern/lib/version"
)

var command = cli.Command{
	Verb:  "mcp",
	Usage: "(on a client's stdin and stdout)",
	About: `Serve a code interpreter to an MCP client, on stdin and stdout. Each call runs in a
fresh box with no network, and only the files in /workspace last. Settings are variables:

  KERN_MCP_IMAGE             any image, or host (default: kern's own, built at first start)
  KERN_MCP_SETUP             a command to run once with the network, such as pip install tabulate
  KERN_MCP_MEMORY_MB         memory of a box; 0 sends no cap (default 1024)
  KERN_MCP_TIMEOUT           seconds per call (default 60)
  KERN_MCP_WORKSPACE         the folder to share (default: a temporary one)
  KERN_MCP_WORKSPACE_MAX_MB  how much it may grow; 0 for no cap (default 4096)
  KERN_MCP_TMPFS_MB          the size of /tmp; 0 for none (default 64)
  KERN_MCP_PROFILES          such as vcpu:heavy,vgpio:sensors
  KERN_MCP_PREWARM           boxes to start ahead (default 1)
  KERN_MCP_KERNEL            1 keeps one Python interpreter for all calls
  KERN_MCP_USER              the box's user (default: the image's)
  KERN_MCP_EGRESS_ALLOW      domains that cells may reach
  KERN_MCP_QUIET             0 shows kern's notes in replies
  KERN_BIN                   the path of kern (default: beside kern-mcp, then on PATH)`,
	Examples: []string{
		`{"mcpServers": {"kern": {"command": "kern-mcp"}}}`,
		"claude mcp add kern -e KERN_MCP_IMAGE=host -- kern-mcp",
		"claude mcp add kern -- ssh buildhost kern-mcp",
	},
}

// optionsVariable is how an SDK starts this program: it holds the sandbox's options, as JSON.
// With a command after --, that runs in a box on this program's own streams; without, the SDK makes calls.
const optionsVariable = "_KERN_SDK_OPTIONS"

// An SDK may find on PATH a kern-mcp of another release, whose replies it would misread.
const protocolVariable, protocol = "_KERN_SDK_PROTOCOL", "2"

func main() { cli.Main(run) }

func run(args []string) (err error) {
	flags := command.Flags()
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	options, forSDK := os.LookupEnv(optionsVariable)
	os.Unsetenv(optionsVariable)
	if flags.NArg() > 0 && !forSDK {
		return command.UsageError("kern mcp takes no arguments, only variables")
	}

	// Catching SIGPIPE makes a closed stdout an error, after which the workspace can still be removed.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
	defer stop()
	e, err := open(options, forSDK)
	switch {
	case err != nil && flags.NArg() > 0:
		return announce(err)
	case err != nil && forSDK: // which raises it
		rpc.Serve(ctx, os.Stdin, os.Stdout, false, func(*rpc.Call) (any, error) { return nil, err })
		return nil
	case err != nil:
		return err
	}
	defer func() {
		if closeErr := e.Close(); closeErr != nil {
			err = closeErr
		}
	}()

	switch {
	case flags.NArg() > 0:
		return attach(ctx, e, flags.Args())
	case forSDK:
		rpc.Serve(ctx, os.Stdin, os.Stdout, false, sdk.NewServer(e).Handle)
		return nil
	}
	if term.IsTerminal(unix.Stdin) {
		cli.Notice("waiting for an MCP client on stdin; see 'kern mcp --help'")
	}
	go func() { // into the client's log, without waiting for a call
		if err := e.Ready(ctx); err != nil && !errors.Is(err, context.Canceled) {
			cli.Report(err)
		}
	}()
	rpc.Serve(ctx, os.Stdin, os.Stdout, true, mcp.NewServer(e).Handle)
	return nil
}

func open(options string, forSDK bool) (*engine.Engine, error) {
	s := settings.FromEnv()
	if !forSDK {
		s.MaxOutputBytes = mcp.MaxOutputBytes
		return engine.New(s)
	}
	if os.Getenv(protocolVariable) != protocol {
		return nil, fmt.Errorf("this SDK cannot use the kern-mcp of kern %s; install the SDK of that release", version.Number)
	}
	s.Kernel = false // an SDK asks for its kernels one by one
	if err := s.Apply([]byte(options)); err != nil {
		return nil, err
	}
	return engine.New(s)
}

// announce precedes a command's output with an empty line or, if no box can start, gives the reason in place of both.
func announce(err error) error {
	if err != nil {
		fmt.Print("error: ", err)
		return &cli.Exit{Code: cli.ExitFailed}
	}
	_, err = fmt.Println()
	return err
}

// attach runs a command that has no time limit, such as a shell.
func attach(ctx context.Context, e *engine.Engine, argv []string) error {
	if err := announce(e.Ready(ctx)); err != nil {
		return err
	}
	streams := map[string]io.Writer{"stdout": os.Stdout, "stderr": os.Stderr}
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	result, err := e.Run(ctx, engine.Request{Argv: argv, Stdin: os.Stdin, Timeout: math.MaxInt64, OnOutput: func(name string, text []byte) {
		if _, err := streams[name].Write(text); err != nil {
			abandon()
		}
	}})
	if err != nil {
		return err
	}
	exit := &cli.Exit{Code: result.ExitCode}
	if result.Fault != "" {
		exit.Err = fmt.Errorf("sandbox fault: %s: %s", result.Fault, result.FaultDetail)
	}
	return exit
}
