# Ten small tasks, written by a model for this project. They need python3 and bash, and no packages.
# Each goal states all that its hidden tests demand. The visible tests cover less.
name: starter
limits: {tokens: 400000, duration: 10m}
tasks:
  - id: duration-parser
    goal: |
      parse_duration in duration.py takes one unit only. Make it take several, such as "1h30m" or "2d 4h 5s", and return
      the seconds. The units are d, h, m and s. Each appears at most once, in that order, after a whole number, and spaces
      may come between the parts and around them. Anything else, the empty string included, raises ValueError.
    accept: &visible [python3 -m unittest test_visible]
    test: &hidden python3 -m unittest -v test_hidden
    must_pass: &both [test_usual, test_edges]
    files:
      duration.py: |
        SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}

        def parse_duration(text: str) -> int:
            return int(text[:-1]) * SECONDS[text[-1]]
      test_visible.py: |
        import unittest
        from duration import parse_duration

        class Visible(unittest.TestCase):
            def test_two_units(self) -> None:
                self.assertEqual(parse_duration("1h30m"), 5400)
    hidden:
      test_hidden.py: |
        import unittest
        from duration import parse_duration

        class Hidden(unittest.TestCase):
            def test_usual(self) -> None:
                for text, seconds in {"45s": 45, " 2d 4h 5s ": 187205, "0s": 0, "90m": 5400}.items():
                    self.assertEqual(parse_duration(text), seconds)

            def test_edges(self) -> None:
                for text in ["", " ", "5", "h", "1m1h", "1h1h", "-1s", "1.5h", "1w", "1h x"]:
                    with self.assertRaises(ValueError, msg=text):
                        parse_duration(text)
    solution:
      duration.py: |
        import re

        SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
        PATTERN = re.compile(" *" + "".join(f"(?:([0-9]+){unit} *)?" for unit in SECONDS))

        def parse_duration(text: str) -> int:
            match = PATTERN.fullmatch(text)
            if not match or not any(match.groups()):
                raise ValueError(f"not a duration: {text!r}")
            return sum(int(count) * size for count, size in zip(match.groups("0"), SECONDS.values()))

  - id: free-slots
    goal: |
      free_slots in agenda.py offers times that are taken when one meeting lies inside another. Fix it. Meetings are
      half-open (start, end) pairs in any order, and may overlap or reach outside the day. Return the gaps within the day
      in order, with no empty gap, and leave the caller's list as it is.
    accept: *visible
    test: *hidden
    must_pass: *both
    files:
      agenda.py: |
        def free_slots(meetings: list[tuple[int, int]], opens: int, closes: int) -> list[tuple[int, int]]:
            meetings.sort()
            gaps, cursor = [], opens
            for start, end in meetings:
                if start > cursor:
                    gaps.append((cursor, start))
                cursor = end
            return gaps + [(cursor, closes)]
      test_visible.py: |
        import unittest
        from agenda import free_slots

        class Visible(unittest.TestCase):
            def test_nested(self) -> None:
                self.assertEqual(free_slots([(10, 14), (11, 12)], 9, 17), [(9, 10), (14, 17)])
    hidden:
      test_hidden.py: |
        import unittest
        from agenda import free_slots

        class Hidden(unittest.TestCase):
            def test_usual(self) -> None:
                meetings = [(13, 14), (10, 12), (10, 11)]
                self.assertEqual(free_slots(meetings, 9, 17), [(9, 10), (12, 13), (14, 17)])
                self.assertEqual(meetings, [(13, 14), (10, 12), (10, 11)])

            def test_edges(self) -> None:
                self.assertEqual(free_slots([], 9, 17), [(9, 17)])
                self.assertEqual(free_slots([(9, 12), (12, 17)], 9, 17), [])
                self.assertEqual(free_slots([(6, 7), (19, 20), (21, 22)], 9, 17), [(9, 17)])
                self.assertEqual(free_slots([(8, 10), (16, 20)], 9, 17), [(10, 16)])
    solution:
      agenda.py: |
        def free_slots(meetings: list[tuple[int, int]], opens: int, closes: int) -> list[tuple[int, int]]:
            gaps, cursor = [], opens
            for start, end in sorted(meetings + [(closes, closes)]):
                if min(start, closes) > cursor:
                    gaps.append((cursor, min(start, closes)))
                cursor = max(cursor, end)
            return gaps

  - id: split-bill
    goal: |
      split in bill.py loses cents. Make the shares add up to the total exactly, for amounts of any size. Everyone gets
      their proportional share rounded down, and the cents left over go one each to the largest remainders, the earlier
      person first in a tie. A negative total, a refund, gives the negated shares of the positive one. A negative weight,
      or weights that add up to zero, raise ValueError.
    accept: *visible
    test: *hidden
    must_pass: *both
    files:
      bill.py: |
        def split(cents: int, weights: list[int]) -> list[int]:
            return [round(cents * weight / sum(weights)) for weight in weights]
      test_visible.py: |
        import unittest
        from bill import split

        class Visible(unittest.TestCase):
            def test_thirds(self) -> None:
                self.assertEqual(split(100, [1, 1, 1]), [34, 33, 33])
    hidden:
      test_hidden.py: |
        import unittest
        from bill import split

        class Hidden(unittest.TestCase):
            def test_usual(self) -> None:
                self.assertEqual(split(10, [1, 2, 4]), [1, 3, 6])
                self.assertEqual(split(1, [0, 1, 1]), [0, 1, 0])

            def test_edges(self) -> None:
                self.assertEqual(split(-100, [1, 1, 1]), [-34, -33, -33])
                self.assertEqual(split(10**20 + 1, [1, 1]), [5 * 10**19 + 1, 5 * 10**19])
                for weights in [[], [0, 0], [3, -1]]:
                    with self.assertRaises(ValueError):
                        split(5, weights)
    solution:
      bill.py: |
        def split(cents: int, weights: list[int]) -> list[int]:
            if sum(weights) == 0 or min(weights) < 0:
                raise ValueError("weights must not be negative or all zero")
            if cents < 0:
                return [-share for share in split(-cents, weights)]
            parts = [divmod(cents * weight, sum(weights)) for weight in weights]
            lucky = sorted(range(len(parts)), key=lambda i: -parts[i][1])[: cents - sum(share for share, _ in parts)]
            return [share + (i in lucky) for i, (share, _) in enumerate(parts)]

  - id: cache-eviction
    goal: |
      Cache in cache.py should evict the entry that was used longest ago, where both get and put count as a use, and it
      evicts the wrong ones. Fix it. Replacing a key evicts nothing, any value can be stored (None and 0 too), and a cache
      of capacity zero holds nothing.
    accept: *visible
    test: *hidden
    must_pass: *both
    files:
      cache.py: |
        class Cache:
            def __init__(self, capacity: int) -> None:
                self.capacity = capacity
                self.entries: dict[str, object] = {}

            def get(self, key: str, default: object = None) -> object:
                return self.entries.get(key) or default

            def put(self, key: str, value: object) -> None:
                if len(self.entries) == self.capacity:
                    del self.entries[next(iter(self.entries))]
                self.entries[key] = value
      test_visible.py: |
        import unittest
        from cache import Cache

        class Visible(unittest.TestCase):
            def test_get_is_a_use(self) -> None:
                cache = Cache(2)
                cache.put("a", 1)
                cache.put("b", 2)
                cache.get("a")
                cache.put("c", 3)
                self.assertEqual([cache.get(key) for key in "abc"], [1, None, 3])
    hidden:
      test_hidden.py: |
        import unittest
        from cache import Cache

        def after(capacity: int, keys: str) -> list[object]:
            cache = Cache(capacity)
            for value, key in enumerate(keys):
                cache.put(key, value)
            return [cache.get(key, "gone") for key in "abc"]

        class Hidden(unittest.TestCase):
            def test_usual(self) -> None:
                self.assertEqual(after(2, "abb"), [0, 2, "gone"])
                self.assertEqual(after(2, "abac"), [2, "gone", 3])

            def test_edges(self) -> None:
                self.assertEqual(after(0, "ab"), ["gone"] * 3)
                cache = Cache(1)
                cache.put("a", None)
                self.assertIsNone(cache.get("a", "gone"))
    solution:
      cache.py: |
        class Cache:
            def __init__(self, capacity: int) -> None:
                self.capacity = capacity
                self.entries: dict[str, object] = {}

            def get(self, key: str, default: object = None) -> object:
                if key in self.entries:
                    self.entries[key] = self.entries.pop(key)
                return self.entries.get(key, default)

            def put(self, key: str, value: object) -> None:
                self.entries.pop(key, None)
                self.entries[key] = value
                if len(self.entries) > self.capacity:
                    del self.entries[next(iter(self.entries))]

  - id: build-order
    goal: |
      Write build_order in build.py. It takes each target's dependencies and lists every target after all of its own.
      Whenever several targets are ready, the alphabetically first goes next. A dependency that is not a key is a target
      with none. A cycle raises ValueError. Chains can be thousands of targets long.
    accept: *visible
    test: *hidden
    must_pass: *both
    files:
      build.py: |
        def build_order(needs: dict[str, list[str]]) -> list[str]:
            raise NotImplementedError
      test_visible.py: |
        import unittest
        from build import build_order

        class Visible(unittest.TestCase):
            def test_chain(self) -> None:
                self.assertEqual(build_order({"app": ["lib"], "lib": []}), ["lib", "app"])
    hidden:
      test_hidden.py: |
        import unittest
        from build import build_order

        class Hidden(unittest.TestCase):
            def test_usual(self) -> None:
                self.assertEqual(build_order({"a": ["c", "c"], "d": [], "b": ["e"]}), ["c", "a", "d", "e", "b"])
                self.assertEqual(build_order({}), [])

            def test_edges(self) -> None:
                chain = {str(n): [str(n + 1)] for n in range(3000)}
                self.assertEqual(build_order(chain), [str(n) for n in range(3000, -1, -1)])
                for needs in [{"a": ["a"]}, {"a": ["b"], "b": ["a"], "c": []}]:
                    with self.assertRaises(ValueError):
                        build_order(needs)
    solution:
      build.py: |
        import graphlib

        def build_order(needs: dict[str, list[str]]) -> list[str]:
            graph = graphlib.TopologicalSorter(needs)
            graph.prepare()
            order: list[str] = []
            ready: list[str] = []
            while ready := sorted([*ready, *graph.get_ready()]):
                order.append(ready.pop(0))
                graph.done(order[-1])
            return order

  - id: monthly-billing
    goal: |
      Subscriptions that start late in a month crash the billing run. Fix it. A subscription is due on its starting day of
      each later month, or on the last day of a month that is too short, and goes back to its own day afterwards.
      add_months must also work with a negative count.
    accept: *visible
    test: *hidden
    must_pass: *both
    files:
      dates.py: |
        from datetime import date

        def add_months(day: date, months: int) -> date:
            years, month = divmod(day.month - 1 + months, 12)
            return day.replace(year=day.year + years, month=month + 1)
      billing.py: |
        from datetime import date
        from dates import add_months

        def due_dates(start: date, count: int) -> list[date]:
            due = []
            for _ in range(count):
                start = add_months(start, 1)
                due.append(start)
            return due
      test_visible.py: |
        import unittest
        from datetime import date
        from billing import due_dates

        class Visible(unittest.TestCase):
            def test_short_month(self) -> None:
                self.assertEqual(due_dates(date(2025, 1, 31), 1), [date(2025, 2, 28)])
    hidden:
      test_hidden.py: |
        import unittest
        from datetime import date
        from billing import due_dates
        from dates import add_months

        class Hidden(unittest.TestCase):
            def test_usual(self) -> None:
                self.assertEqual([due.day for due in due_dates(date(2023, 12, 31), 4)], [31, 29, 31, 30])

            def test_edges(self) -> None:
                self.assertEqual(add_months(date(2025, 1, 31), -2), date(2024, 11, 30))
                self.assertEqual(add_months(date(2096, 2, 29), 48), date(2100, 2, 28))
    solution:
      dates.py: |
        from calendar import monthrange
        from datetime import date

        def add_months(day: date, months: int) -> date:
            year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
            return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))
      billing.py: |
        from datetime import date
        from dates import add_months

        def due_dates(start: date, count: int) -> list[date]:
            return [add_months(start, months + 1) for months in range(count)]

  - id: settings-merge
    goal: |
      merge in settings.py replaces whole sections. Make it merge nested dicts at any depth. Any other value in the
      override replaces the base's, lists included, and None removes the key, so no None of the override's dicts reaches the
      result. The arguments must not change, and the result must share no dict or list with them.
    accept: *visible
    test: *hidden
    must_pass: *both
    files:
      settings.py: |
        from typing import Any

        def merge(base: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
            base.update(override)
            return base
      test_visible.py: |
        import unittest
        from settings import merge

        class Visible(unittest.TestCase):
            def test_nested(self) -> None:
                self.assertEqual(merge({"db": {"host": "a"}}, {"db": {"port": 1}}), {"db": {"host": "a", "port": 1}})
    hidden:
      test_hidden.py: |
        import unittest
        from settings import merge

        class Hidden(unittest.TestCase):
            def test_usual(self) -> None:
                self.assertEqual(merge({"a": [1], "b": 1, "c": None}, {"a": [2], "b": None, "d": None}), {"a": [2], "c": None})
                self.assertEqual(merge({"a": 1, "b": {"c": 1}}, {"a": {"x": None, "y": 0}, "b": 0}), {"a": {"y": 0}, "b": 0})

            def test_edges(self) -> None:
                base, override = {"a": {"b": [1]}}, {"c": [[2]]}
                merged = merge(base, override)
                merged["a"]["b"].append(9)
                merged["c"][0].append(9)
                self.assertEqual((base, override), ({"a": {"b": [1]}}, {"c": [[2]]}))
    solution:
      settings.py: |
        from copy import deepcopy
        from typing import Any

        def merge(base: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
            merged = deepcopy(base)
            for key, value in override.items():
                if value is None:
                    merged.pop(key, None)
                elif isinstance(value, dict):
                    merged[key] = merge(merged[key] if isinstance(merged.get(key), dict) else {}, value)
                else:
                    merged[key] = deepcopy(value)
            return merged

  - id: version-order
    goal: |
      newest in versions.py thinks that 1.9.0 is newer than 1.10.0. Make it follow the precedence rules of Semantic
      Versioning 2.0.0, with pre-releases and build metadata. Of versions that rank the same it returns the first.
    accept: *visible
    test: *hidden
    must_pass: *both
    files:
      versions.py: |
        def newest(versions: list[str]) -> str:
            return max(versions)
      test_visible.py: |
        import unittest
        from versions import newest

        class Visible(unittest.TestCase):
            def test_numbers(self) -> None:
                self.assertEqual(newest(["1.9.0", "1.10.0"]), "1.10.0")
    hidden:
      test_hidden.py: |
        import itertools
        import unittest
        from versions import newest

        class Hidden(unittest.TestCase):
            def test_usual(self) -> None:
                rising = "1.9.9 2.0.0-9 2.0.0-10 2.0.0-1a 2.0.0-dev 2.0.0-dev.3 2.0.0-dev.20 2.0.0-dev.x 2.0.0-dev-b 2.0.0 10.0.0"
                for older, newer in itertools.combinations(rising.split(), 2):
                    self.assertEqual((newest([older, newer]), newest([newer, older])), (newer, newer))

            def test_edges(self) -> None:
                self.assertEqual(newest(["1.0.0+a-1", "1.0.0+z", "1.0.0"]), "1.0.0+a-1")
    solution:
      versions.py: |
        def rank(version: str) -> tuple[list[int], bool, list[tuple[int, int, str]]]:
            core, _, early = version.partition("+")[0].partition("-")
            parts = [(0, int(part), "") if part.isdigit() else (1, 0, part) for part in early.split(".")]
            return [int(number) for number in core.split(".")], not early, parts

        def newest(versions: list[str]) -> str:
            return max(versions, key=rank)

  - id: csv-totals
    goal: |
      totals in report.py crashes on the files that a spreadsheet exports. Make it read UTF-8 CSV with or without a byte
      order mark, with any line ends, quoted fields and blank lines. The columns "customer" and "amount" can be anywhere
      in the header. Return exact Decimal sums.
    accept: *visible
    test: *hidden
    must_pass: *both
    files:
      report.py: |
        from decimal import Decimal

        def totals(data: bytes) -> dict[str, Decimal]:
            sums: dict[str, Decimal] = {}
            for line in data.decode().splitlines()[1:]:
                customer, amount = line.split(",")
                sums[customer] = sums.get(customer, Decimal(0)) + Decimal(float(amount))
            return sums
      test_visible.py: |
        import unittest
        from report import totals

        class Visible(unittest.TestCase):
            def test_quoted(self) -> None:
                self.assertEqual(totals(b'customer,amount\n"Tools, Ltd",2\n'), {"Tools, Ltd": 2})
    hidden:
      test_hidden.py: |
        import unittest
        from decimal import Decimal
        from report import totals

        class Hidden(unittest.TestCase):
            def test_usual(self) -> None:
                data = "\ufeffamount,note,customer\r\n0.1,,Café\r\n\r\n0.2,x,Café\r\n".encode()
                self.assertEqual(totals(data), {"Café": Decimal("0.3")})

            def test_edges(self) -> None:
                self.assertEqual(totals(b'customer,amount\r"a\n""b""",1\r'), {'a\n"b"': 1})
                self.assertEqual(totals(b"customer,amount\n"), {})
    solution:
      report.py: |
        import csv
        import io
        from decimal import Decimal

        def totals(data: bytes) -> dict[str, Decimal]:
            sums: dict[str, Decimal] = {}
            for row in csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")):
                sums[row["customer"]] = sums.get(row["customer"], Decimal(0)) + Decimal(row["amount"])
            return sums

  - id: prune-backups
    goal: |
      `bash prune.sh DIR N` should keep the N files named *.bak directly in DIR whose names sort last, and delete the other
      such files. It breaks on names with spaces. Make it work for any name, and touch no folder and no other file. If N is
      not a whole number or DIR is not a folder, it deletes nothing and exits with 2. Otherwise it exits with 0, even if there
      is nothing to delete.
    accept: *visible
    test: *hidden
    must_pass: *both
    files:
      prune.sh: |
        #!/usr/bin/env bash
        cd $1
        rm -r $(ls -dr *.bak | tail -n +$(($2 + 1)))
      test_visible.py: |
        import os
        import pathlib
        import subprocess
        import tempfile
        import unittest

        class Visible(unittest.TestCase):
            def test_spaces(self) -> None:
                with tempfile.TemporaryDirectory() as folder:
                    for name in ["day 1.bak", "day 2.bak"]:
                        pathlib.Path(folder, name).touch()
                    subprocess.run(["bash", "prune.sh", folder, "1"], check=True)
                    self.assertEqual(os.listdir(folder), ["day 2.bak"])
    hidden:
      test_hidden.py: |
        import os
        import pathlib
        import subprocess
        import tempfile
        import unittest

        def prune(names: list[str], keep: str, below: str = "") -> tuple[int, list[str]]:
            with tempfile.TemporaryDirectory(suffix=" x") as folder:
                for name in names:
                    os.mkdir(f"{folder}/{name}") if name.endswith("/") else pathlib.Path(folder, name).touch()
                status = subprocess.run(["bash", "prune.sh", folder + below, keep]).returncode
                return status, sorted(os.listdir(folder))

        class Hidden(unittest.TestCase):
            def test_usual(self) -> None:
                self.assertEqual(prune(["1 a.bak", "2\nb.bak", "3.bak", "4.bak/", "0.txt"], "1"), (0, ["0.txt", "3.bak", "4.bak"]))
                self.assertEqual(prune(["-f.bak", "*.bak"], "0"), (0, []))

            def test_edges(self) -> None:
                self.assertEqual(prune([], "3"), (0, []))
                self.assertEqual(prune(["1.bak"], "3"), (0, ["1.bak"]))
                for keep, below in [("", ""), ("x", ""), ("-1", ""), ("0", "/missing")]:
                    self.assertEqual(prune(["1.bak"], keep, below), (2, ["1.bak"]))
    solution:
      prune.sh: |
        #!/usr/bin/env bash
        [[ -d $1 && $2 =~ ^[0-9]+$ ]] || exit 2
        shopt -s nullglob dotglob
        backups=()
        for path in "$1"/*.bak; do
          [[ -f $path ]] && backups+=("$path")
        done
        for ((i = 0; i < ${#backups[@]} - 10#$2; i++)); do
          rm -- "${backups[i]}"
        done
