import asyncio
import tempfile
import unittest

from kern_sandbox import AsyncSandbox, SandboxError, run_code_async


class Test(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        self.sandbox = AsyncSandbox(prewarm=0)
        self.addAsyncCleanup(self.sandbox.close)

    async def test_run_code(self):
        self.assertEqual((await run_code_async("print(1)")).stdout, "1\n")
        self.assertEqual((await self.sandbox.run(["cat"], stdin="in")).stdout, "in")
        self.assertEqual((await self.sandbox.run_code("while True: pass", timeout_s=0.2)).fault, "timeout")

    async def test_a_box_that_cannot_start_raises(self):
        with self.assertRaisesRegex(SandboxError, "is refused"):
            await run_code_async("1", workspace="/")

    async def test_files(self):
        archive = tempfile.mkdtemp() + "/snapshot.tar"
        await self.sandbox.write_file("f", b"\0\xff")
        await self.sandbox.snapshot(archive)
        await self.sandbox.run(["mv", "f", "g"])
        await self.sandbox.restore(archive)
        self.assertEqual([entry.path for entry in await self.sandbox.list_files()], ["f"])
        self.assertEqual(await self.sandbox.read_file("f"), b"\0\xff")

    async def test_calls_run_side_by_side(self):
        meet = "touch {0}; until [ $(ls | wc -l) = 20 ]; do sleep 0.05; done; echo {0}"
        results = await asyncio.gather(*(self.sandbox.run_code(meet.format(n), "sh") for n in range(20)))
        self.assertEqual([r.stdout for r in results], [f"{n}\n" for n in range(20)])

    async def test_a_callback_may_be_a_coroutine(self):
        code = "echo asked; until [ -e answer ]; do sleep 0.01; done; cat answer >&2"
        r = await self.sandbox.run_code(code, "sh", on_stdout=lambda text: self.sandbox.write_file("answer", text))
        self.assertEqual(r.stderr, "asked\n")

    async def cancel_once_it_prints(self, call, code):
        task = asyncio.create_task(call(code, on_stdout=lambda _: task.cancel()))
        with self.assertRaises(asyncio.CancelledError):
            await task

    async def test_cancelling_ends_the_cell(self):
        lock = "import fcntl; lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)\n"
        await self.cancel_once_it_prints(self.sandbox.run_code, lock + "import time; print(); time.sleep(600)")
        self.assertTrue((await self.sandbox.run_code(lock, timeout_s=20)).success)

    async def test_kernel(self):
        async with self.sandbox.kernel() as kernel:
            await asyncio.gather(kernel.run_code("seen = []"), *(kernel.run_code(f"seen.append({n})") for n in range(20)))
            await self.cancel_once_it_prints(kernel.run_code, "import time; print(); time.sleep(600)")
            self.assertEqual((await kernel.run_code("seen")).results[0].text, str(list(range(20))))


unittest.main()
