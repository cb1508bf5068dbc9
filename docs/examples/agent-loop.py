#!/usr/bin/env python3
"""An agent's loop: run the model's code in a sandbox, and show it the error until the code works. Needs the Python SDK."""

from kern_sandbox import Sandbox


def model(transcript: list[str]) -> str:
    """Stands for a call to a language model. It guesses a column's name wrong, and then reads the error."""
    column = "amount" if "KeyError" in transcript[-1] else "total"
    return f"import csv\nprint(sum(int(row[{column!r}]) for row in csv.DictReader(open('sales.csv'))))"


with Sandbox(image="python:3.12-slim", memory_mb=256, timeout_s=20) as sandbox:
    sandbox.write_file("sales.csv", "item,amount\ntea,12\ncake,30\n")
    transcript = ["What do the sales in sales.csv come to?"]
    for turn in range(1, 6):
        result = sandbox.run_code(model(transcript))
        if result.success:
            print(f"turn {turn}: the answer is {result.stdout.strip()}")
            break
        transcript.append(result.fault or result.stderr)
        print(f"turn {turn}: {transcript[-1].splitlines()[-1]}")

# Prints:
#   turn 1: KeyError: 'total'
#   turn 2: the answer is 42
