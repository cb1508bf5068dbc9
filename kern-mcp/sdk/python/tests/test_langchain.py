import asyncio
import base64
import os
import tempfile
import unittest
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import ShellToolMiddleware
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage

from kern_sandbox import Sandbox, SandboxError
from kern_sandbox.langchain import KernExecutionPolicy, code_tool

ASK = {"messages": [("user", "go")]}


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


def agent(name, calls, **parts):
    """A real agent whose model makes these calls of one tool, in turn."""
    turns = [AIMessage("", tool_calls=[{"name": name, "args": args, "id": str(n)}]) for n, args in enumerate(calls)]
    return create_agent(ScriptedModel(messages=iter([*turns, AIMessage("done")])), **parts)


def replies(state):
    return [message for message in state["messages"] if isinstance(message, ToolMessage)]


def shell(commands, policy, **options):
    middleware = ShellToolMiddleware(execution_policy=policy, **options)
    return replies(agent("shell", [{"command": command} for command in commands], middleware=[middleware]).invoke(ASK))


class CodeTool(unittest.TestCase):
    def test_in_an_agent(self):
        tool = code_tool()
        self.assertIn("fresh box", tool.description)
        calls = [
            {"code": "x = 6; print('a' * 10**6); x * 7"},
            {"code": "x"},
            {"code": "kill -9 $$", "language": "sh"},
            {"code": "open('ran', 'w')", "timeout": 1},
            {"code": "ls", "language": "sh"},
        ]
        value, error, fault, refused, listing = replies(agent("run_code", calls, tools=[tool]).invoke(ASK))
        self.assertRegex(value.content, r"a\n42\n\[exit 0 in kern \S+\]$")
        self.assertLess(len(value.content), 20_000)
        self.assertEqual(len(value.artifact.stdout), 10**6 + 1)
        self.assertIn("NameError", error.content)
        self.assertIn("sandbox fault: killed", fault.content)
        self.assertEqual((refused.status, listing.artifact.stdout), ("error", ""))

    def test_a_kernel_in_an_async_agent(self):
        with Sandbox(prewarm=0) as sandbox:
            tool = code_tool(sandbox.kernel(), name="python", images=True)
            self.assertIn("persistent interpreter", tool.description)
            calls = [{"code": "import matplotlib.pyplot as plt"}, {"code": "plt.plot([1, 2]);"}]
            _, chart = replies(asyncio.run(agent("python", calls, tools=[tool]).ainvoke(ASK)))
        image = chart.content_blocks[0]
        self.assertEqual((image["type"], image["mime_type"]), ("image", "image/png"))
        self.assertEqual(base64.b64decode(image["base64"]), chart.artifact.results[0].png)


class ExecutionPolicy(unittest.TestCase):
    def test_one_shell_in_a_box(self):
        os.environ["HOST_SECRET"] = "hunter2"
        root = Path(tempfile.mkdtemp())
        commands = ["mkdir d; cd d; A=1", "echo $PWD $A $B $C $HOST_SECRET | tee f", "ls /sys/class/net", "touch /usr/f"]
        policy = KernExecutionPolicy(options={"env": {"C": "3"}, "memory_mb": 128})
        _, state, network, write = shell(commands, policy, workspace_root=root, env={"B": 2})
        self.assertEqual((state.content, network.content), ("/workspace/d 1 2 3\n", "lo\n"))
        self.assertEqual((root / "d/f").read_text(), state.content)
        self.assertEqual(write.status, "error")

    def test_a_timeout_kills_only_the_box(self):
        policy = KernExecutionPolicy(command_timeout=3, termination_timeout=0.1)
        lock = "import fcntl, time; lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)"
        slow, after = shell([f'python3 -c "{lock}; time.sleep(600)"', f'python3 -c "{lock}" && echo free'], policy)
        self.assertIn("timed out", slow.content)
        self.assertEqual(after.content, "free\n")

    def test_a_box_that_cannot_start_raises(self):
        for options, cause in [({"image": "127.0.0.1:1/absent"}, "cannot be pulled"), ({"memory_mb": -1}, "memory_mb")]:
            with self.assertRaisesRegex(SandboxError, cause), self.assertLogs("langchain"):
                shell(["true"], KernExecutionPolicy(options=options))
        self.assertRaisesRegex(ValueError, "workspace_root", KernExecutionPolicy, options={"workspace": "w"})


unittest.main()
