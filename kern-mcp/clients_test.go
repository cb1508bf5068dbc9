package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"kern/lib/kerntest"
)

func TestGoClient(t *testing.T) {
	for _, revision := range []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"} {
		t.Run(revision, func(t *testing.T) {
			long, cancel := context.WithCancel(t.Context())
			client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
				ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { cancel() },
			})
			session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: user(t).command()}, &mcp.ClientSessionOptions{ProtocolVersion: revision})
			kerntest.Must(t, err)
			kerntest.Equal(t, "the revision", session.InitializeResult().ProtocolVersion, revision)
			list, err := session.ListTools(t.Context(), nil)
			kerntest.Must(t, err)
			kerntest.Equal(t, "tools", len(list.Tools), 4)

			sleep := &mcp.CallToolParams{Name: "run_code", Arguments: object{"code": "sleep 600", "language": "sh"}}
			sleep.SetProgressToken("sleep")
			_, err = session.CallTool(long, sleep)
			kerntest.Equal(t, "progress led to a cancellation", errors.Is(err, context.Canceled), true)

			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "run_code", Arguments: object{"code": chart + "print('drawn')"}})
			kerntest.Must(t, err)
			kerntest.Equal(t, "the text", result.Content[0].(*mcp.TextContent).Text, "drawn")
			isChart(t, result.Content[1].(*mcp.ImageContent).Data)
			kerntest.Equal(t, "the frame", result.Content[2].(*mcp.TextContent).Text, frame(0))

			_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "list_files", Arguments: object{"depth": 1}})
			if refusal, ok := errors.AsType[*jsonrpc.Error](err); !ok || refusal.Code != -32602 {
				t.Errorf("an unknown argument gave %v", err)
			}
			kerntest.Must(t, session.Close())
		})
	}
}

var sdkTools = sync.OnceValues(func() ([]byte, error) {
	cmd := exec.Command("../scripts/sdk-tools")
	cmd.Stderr = os.Stderr
	return cmd.Output()
})

// withSDKs copies the SDKs to the home folder, since the account may be unable to enter the checkout, and gives it their tools.
func withSDKs(t *testing.T) login {
	l := user(t)
	printed, err := sdkTools()
	kerntest.Must(t, err)
	tools := strings.TrimSpace(string(printed))
	kerntest.Must(t, os.CopyFS(l.Path("sdk"), os.DirFS("sdk")))
	kerntest.Must(t, os.Symlink(filepath.Join(tools, "checks/node_modules"), l.Path("node_modules")))
	l.Env = append(l.Env, "PATH="+kerntest.Bin+":"+tools+"/bin:/usr/bin:/bin", "PYTHONPATH="+l.Path("sdk/python"))
	return l
}

func TestTypeScriptClient(t *testing.T) {
	withSDKs(t).Shell("node --test sdk/checks/client.test.js").Exits(0)
}

func TestNodeSDK(t *testing.T) {
	withSDKs(t).Shell("node --test sdk/node/test/sandbox.test.js").Exits(0)
}

func TestPythonSDK(t *testing.T) {
	for _, part := range []string{"sandbox", "async", "langchain"} {
		t.Run(part, func(t *testing.T) {
			withSDKs(t).Shell(`python3 "$1"`, "sdk/python/tests/test_"+part+".py").Exits(0).Says("\nOK\n")
		})
	}
}

func TestTheManualsExamples(t *testing.T) {
	l := withSDKs(t)
	manual, err := os.ReadFile("../docs/sdks.md")
	kerntest.Must(t, err)
	examples := regexp.MustCompile("(?s)```(?:python|js)\n(.*?)```").FindAllStringSubmatch(string(manual), -1)
	l.Shell(`python3 -c "$1"; head -c 4 chart.png | tail -c 3; echo`, examples[0][1]).Prints("1", "", "3 data.csv", "", "42", "PNG")
	l.Shell(`python3 -c "$1"`, examples[1][1]).Prints(`['0\n', '1\n', '4\n']`)
	l.Shell(`mkdir app; npm install --offline --no-audit --no-update-notifier --prefix app --install-links "$PWD/sdk/node" >&2
		cd app; node --input-type=module -e "$1"`, examples[2][1]).Prints("1", "", "21")
	l.Shell(`python3 -c "from langchain_core.language_models import FakeListChatModel as F; model = F(responses=[])
$1"`, examples[3][1]).Exits(0)
}

// The packages carry these verbs, and the SDKs take them before any on PATH.
func TestSDKsFindTheExecutablesThatTheyCarry(t *testing.T) {
	l := withSDKs(t)
	kerntest.Must(t, os.Chmod(l.Path("sdk/python/kern_sandbox"), 0o777))
	kerntest.Must(t, os.Chmod(l.Path("sdk/node"), 0o777))
	const both = `PATH=${PATH#*:}
		python3 -c 'from kern_sandbox import run_code; print(run_code("1").success)' || true
		node --input-type=module -e 'import { runCode } from "./sdk/node/index.js"; console.log((await runCode("1")).success)' || true`
	kerntest.Equal(t, "refusals", strings.Count(l.Shell(both).Prints().Stderr, "SandboxError: kern-mcp is neither in this package nor on PATH"), 2)
	l.Shell(`for bin in sdk/python/kern_sandbox/bin sdk/node/bin/linux-$(node -p process.arch); do
			mkdir -p $bin; cp "$1"/kern-{mcp,box,init} $bin
		done
		`+both, kerntest.Bin).Prints("True", "true")
}

func TestAnSDKWithAnotherProtocolIsRefused(t *testing.T) {
	withSDKs(t).Shell(`cp -r sdk/python/kern_sandbox .; sed -i s/_KERN_SDK_PROTOCOL/OTHER/ kern_sandbox/_connection.py
		python3 -c 'from kern_sandbox import run_code; run_code("1")'`).Exits(1).Says("SandboxError: this SDK cannot use the kern-mcp of kern")
}
