package packaging

import (
	"strings"
	"testing"

	"kern/lib/kerntest"
	"kern/lib/version"
)

// sdkUser has pip, uv and npm, none of which may ask a registry.
func sdkUser(t *testing.T) *kerntest.Login {
	t.Parallel()
	l := newcomer(t, kerntest.PackageManagers(t))
	l.Env = append(l.Env, "PIP_NO_INDEX=1", "PIP_DISABLE_PIP_VERSION_CHECK=1", "UV_OFFLINE=1", "npm_config_offline=true", "KERN_MCP_IMAGE=host")
	return l
}

// wheel has the version of the executables in it, or pip would not upgrade them.
func wheel(t *testing.T, arch string) string {
	t.Helper()
	return released(t, "kern_sandbox-"+version.Number+"-*_"+arch+".whl")
}

// Both print "cell 6" only from inside a box.
const (
	pythonCell = `'import kern_sandbox; print(kern_sandbox.run_code("[ $PWD = /workspace ] && echo cell $((2 * 3))", "sh").stdout, end="")'`
	mcpCell    = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run_code",` +
		`"arguments":{"language":"sh","code":"[ $PWD = /workspace ] && echo cell $((2 * 3))"}}}`
)

func servesMCP(t *testing.T, l *kerntest.Login, command string, args ...string) {
	t.Helper()
	reply := l.Shell(`echo '`+mcpCell+`' | `+command, args...).Exits(0)
	if !strings.Contains(reply.Stdout, `cell 6\n`) {
		t.Errorf("%s replies %s\n%s", command, reply.Stdout, reply.Stderr)
	}
}

func TestTheWheelWithUvx(t *testing.T) {
	l := sdkUser(t)
	// A pull, an image's volume and an allowlist each take a program of their own.
	image := kerntest.StartRegistry(t).Push(kerntest.Image{
		Name: "tiny:1", Layers: []kerntest.Layer{kerntest.Busybox(t)}, Config: map[string]any{"Volumes": map[string]any{"/etc": struct{}{}}},
	})
	l.WriteFile(".config/kern/kern.toml", "[[vcpu]]\nname = 'calm'\nbackend = 'host'\nnice = 19\n", 0o644)
	l.Env = append(l.Env, "KERN_MCP_IMAGE="+image, "KERN_MCP_PROFILES=vcpu:calm", "KERN_MCP_EGRESS_ALLOW=203.0.113.1")
	servesMCP(t, l, `uvx --from "$1" kern-mcp`, wheel(t, native))
}

func TestTheWheelWithPip(t *testing.T) {
	l := sdkUser(t)
	l.Shell(`python3 -m venv --without-pip venv; pip --python venv install -q "$1"`, wheel(t, foreign)).Exits(1).Says("not a supported wheel")
	l.Shell(`pip --python venv install -q "$1"; venv/bin/python -c `+pythonCell, wheel(t, native)).Prints("cell 6")
	servesMCP(t, l, `venv/bin/kern-mcp`)
	l.Shell(`pip --python venv uninstall -qy kern-sandbox; find venv -name 'kern*'`).Prints()
}

// From source it carries no executables, and uses those on PATH.
func TestThePythonSDKFromAGitURL(t *testing.T) {
	l := sdkUser(t)
	l.Shell(`cp -r "$1" mine; pip install -q --no-build-isolation --target sdk "git+file://$PWD/mine#subdirectory=kern-mcp/sdk/python"
		PYTHONPATH=sdk PATH=$PATH:$2 python3 -c `+pythonCell, repository(t), kerntest.Bin).Prints("cell 6")
}

func TestTheNpmPackage(t *testing.T) {
	l := sdkUser(t)
	l.WriteFile("main.mjs", `import { runCode } from "kern-sandbox";
		process.stdout.write((await runCode("[ $PWD = /workspace ] && echo cell $((2 * 3))", { language: "sh" })).stdout);`, 0o644)
	l.Shell(`echo {} >package.json; npm install --silent --no-audit "$1"; node main.mjs; ls node_modules/kern-sandbox/bin/*/kern-mcp`, released(t, "kern-sandbox-"+version.Number+".tgz")).
		Prints("cell 6", "node_modules/kern-sandbox/bin/linux-arm64/kern-mcp", "node_modules/kern-sandbox/bin/linux-x64/kern-mcp")
	servesMCP(t, l, `npx --no kern-mcp`)
}
