"""How long a long PDF takes to read, and how time and memory grow with its length.

Each page has 36 lines of prose with a footnote mark and a struck price, and a table of 20 rows
with empty cells: ruled, ruled only across, and unruled by turns. Every row is checked.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from stack import load_line

from gavel.agents.documents.passages import read_passages

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.drawn_pdf import drawn_pdf, line, table, text

TARGET_SECONDS = 15
NAMES = ["Entry", "Details", "Paid in", "Paid out", "Balance"]
WORDS = (
    "the harbour wall was repaired before winter and members asked for a second estimate of cost"
)


def rows_of(page):
    draw = random.Random(page)
    for row in range(20):
        amounts = [f"{draw.uniform(1, 9000):,.2f}", ""]
        draw.shuffle(amounts)
        details = " ".join(draw.choices(WORDS.split(), k=3)).capitalize()
        yield [f"E{page}-{row}", details, *amounts, f"{draw.uniform(1, 90000):,.2f}"]


def drawn(page):
    draw = random.Random(page)
    prose = (" ".join(draw.choices(WORDS.split(), k=21)) for _ in range(35))
    return (
        text(40, 765, "Shipped 450", 10, "C")
        + text(106, 769, "1", 6)
        + text(112, 765, "at 80 65 euros", 10, "C")
        + line(130, 768, 142, 768)
        + "".join(text(40, 754 - 11 * n, words, 9) for n, words in enumerate(prose))
        + table(
            [NAMES, *rows_of(page)],
            [40, 120, 300, 390, 480, 570],
            top=360,
            step=15,
            rules=("-|", "-", "")[page % 3],
            right=(2, 3, 4),
        )
    )


def expected(page):
    yield "Shipped 450¹ at ~~80~~ 65 euros"
    for row in rows_of(page):
        yield " | ".join(f"{name}: {cell}" for name, cell in zip(NAMES, row, strict=True) if cell)


def peak_mib():
    """Linux's own figure where there is one, since `ru_maxrss` starts at the parent's."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measure(path, pages):
    read_passages("first.pdf", drawn_pdf([drawn(0)]))  # loads the libraries
    before, began, used = peak_mib(), time.perf_counter(), time.process_time()
    passages = read_passages(path.name, path.read_bytes())
    figures = {
        "seconds": time.perf_counter() - began,
        "cpu": time.process_time() - used,
        "peak": peak_mib(),
        "growth": peak_mib() - before,
        "chars": sum(len(passage.text) for passage in passages),
    }
    read = {(passage.place, row) for passage in passages for row in passage.text.split("\n")}
    wanted = ((f"page {page}", row) for page in range(1, pages + 1) for row in expected(page))
    print(json.dumps(figures | {"wrong": sum(each not in read for each in wanted)}))


def run(pages):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ledger.pdf")
        path.write_bytes(drawn_pdf(map(drawn, range(1, pages + 1))))
        command = [sys.executable, __file__, "--pages", str(pages), "--measure", str(path)]
        figures = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    print(
        f"{pages:>6,} pages {figures['chars']:>11,} characters {figures['seconds']:6.1f} s "
        f"({figures['cpu']:.1f} s of CPU)  peak {figures['peak']:.0f} MiB "
        f"(+{figures['growth']:.0f} in reading)  {figures['wrong']} lines wrong"
    )
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=300, help="then ten times as many")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(options.measure, options.pages)
    print(load_line())
    small, large = run(options.pages), run(10 * options.pages)
    times, memory = large["cpu"] / small["cpu"], large["growth"] / max(small["growth"], 1)
    print(f"Ten times the pages: {times:.1f} times the CPU time, {memory:.1f} times the memory")
    if small["wrong"] or large["wrong"]:
        sys.exit("The run does not count: lines were misread.")
    if small["seconds"] > TARGET_SECONDS * options.pages / 300:
        sys.exit(f"The target is {TARGET_SECONDS} s for 300 pages.")
    return None


if __name__ == "__main__":
    main()
