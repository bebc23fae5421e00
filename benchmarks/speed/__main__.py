"""Time everything beside its peer: python benchmarks/speed [PATTERN]... [--json FILE] > docs/benchmarks.md

A pattern keeps the cases whose description holds it. With --json, results are kept in that file, and the table also
has those of earlier calls. It needs Linux, the named data sets, and the installs that docs/speed.md lists.
"""

import argparse
import json
import logging
import sys
import warnings
from pathlib import Path

import chat
import commands
import envs
import learning
import libraries
import rewards
from timing import measure, measure_apart

HEADING = """# Benchmarks

The output of `python benchmarks/speed`, with the worst ratio first. [Speed](speed.md) gives the method, and why some
ratios are low."""


def duration(seconds):
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms")) if seconds >= pair[0]), (1e-6, "µs"))
    return f"{figure(seconds / scale)} {unit}"


def figure(value):
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def table(title, header, rows):
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return f"\n## {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def report(results):
    beside, alone, growth = [], [], []
    for work, (unit, peer, (seconds, megabytes), *theirs) in results.items():
        ours = [work, unit, duration(seconds), f"{megabytes:,.0f}"]
        if not theirs:
            alone.append(ours)
            continue
        [(peer_seconds, peer_megabytes)] = theirs
        if peer == envs.A_TENTH:
            growth.append(
                [work, *ours[2:], f"{seconds / peer_seconds:.1f}x", f"{megabytes / max(peer_megabytes, 1):.1f}x"]
            )
        else:
            ratio = peer_seconds / seconds
            beside.append((ratio, [*ours, peer, duration(peer_seconds), f"{peer_megabytes:,.0f}", f"{figure(ratio)}x"]))
    own = ["Work", "Unit", "textgym", "MB"]
    yield HEADING
    yield table("Beside a peer", [*own, "Peer", "Its time", "Its MB", "Ratio"], [row for _, row in sorted(beside)])
    yield table("With no peer", own, alone)
    yield table("Beside a tenth of the work", ["Work", "Time", "MB", "Times the time", "Times the memory"], growth)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    cases = {
        case.work: case for module in (envs, rewards, learning, libraries, chat, commands) for case in module.cases()
    }
    results = json.loads(options.json.read_text()) if options.json and options.json.exists() else {}
    rewards.warm_up()
    failed = False
    for work, case in cases.items():
        if any(pattern in work for pattern in options.patterns):
            try:
                sides = measure_apart(case) if case.apart or case.peer == envs.A_TENTH else measure(case)
            except Exception as error:
                failed = True
                print(f"{work}: FAILED with {error!r}", file=sys.stderr)
                continue
            results[work] = case.unit, case.peer, *sides
            times = " against ".join(duration(side.seconds) for side in sides)
            print(f"{work}: {times}, {sides[-1].seconds / sides[0].seconds:.2f}x", file=sys.stderr)
            if options.json:
                options.json.write_text(json.dumps(results))
    print("\n".join(report({work: results[work] for work in cases if work in results})))
    sys.exit(failed)


main()
