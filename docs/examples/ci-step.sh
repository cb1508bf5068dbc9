#!/bin/sh
# A step of a CI job: test a read-only checkout, keep the report, and fail if the tests do.
set -eu
work=$(mktemp -d)
cd "$work"
trap 'rm -rf "$work"' EXIT

mkdir checkout reports
cat >checkout/test_prices.py <<'END'
import unittest

class Prices(unittest.TestCase):
    def test_tax(self):
        self.assertEqual(round(100 * 1.2), 120)
END

kern box --image python:3.12-slim --memory 512m --timeout 10m -e CI=true \
	-v ./checkout:/src:ro -v ./reports:/reports -w /src -- sh -c 'python3 -m unittest 2>/reports/tests.txt'
tail -n 1 reports/tests.txt

# Prints:
#   OK
