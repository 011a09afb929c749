"""Run seeds, judge their histories, and report."""

import argparse
import multiprocessing
from collections import Counter
from contextlib import ExitStack, nullcontext
from functools import partial
from operator import length_hint
from random import Random

from tqdm import tqdm

from effects.recovery import Row
from tests.simulator import checker, excuses, simulation, situations
from tests.simulator.mix import Mix
from tests.simulator.mutants import MUTANTS

PROGRAM = "python -m tests.simulator"


def main():
    options = _parser().parse_args()
    one = options.seed is not None
    seeds = [options.seed] if one else range(options.first, options.first + options.seeds)
    of_sequences = MUTANTS[options.broken].seed is not None if options.broken else options.sequences
    draw = Mix.of_sequences if of_sequences else Mix.drawn
    if options.broken and not one:
        within_reach = MUTANTS[options.broken].within_reach
        seeds = (seed for seed in seeds if within_reach(draw(Random(seed))))
    simulation.prepare()
    totals = Counter()
    with ExitStack() as stack:
        trial = partial(_try, draw=draw, broken=options.broken, keep_history=one)
        total, trials = length_hint(seeds) or None, map(trial, seeds)
        if options.jobs > 1:
            pool = stack.enter_context(multiprocessing.get_context("fork").Pool(options.jobs))
            trials = pool.imap(trial, seeds, chunksize=4)
        bar = stack.enter_context(tqdm(trials, total=total, unit="seed", disable=one or None))
        for seed, history, violations, counts in bar:
            totals += counts + Counter(histories=1)
            if history:
                bar.close()
                print(*history, "", sep="\n")
            if violations:
                _report_failure(seed, violations, totals["histories"], options)
                return 1
    _report(totals, options.broken, of_sequences)
    return 0


def _try(seed, draw, broken, keep_history):
    with MUTANTS[broken].applied() if broken else nullcontext():
        history, rows = simulation.run(seed, draw)
    judgement = checker.judge(history)
    violations = judgement.violations
    if broken:
        violations = [each for each in violations if each.property == MUTANTS[broken].property]
    counts = judgement.excused + Counter(entry.kind for entry in history)
    counts.update(judgement.reached)
    counts["operations"] = len({entry.operation for entry in history if entry.kind == "shows"})
    for row, times in rows.items():
        counts["decisions", row], counts["histories", row] = times, 1
    return seed, history if violations or keep_history else None, violations, counts


def _report_failure(seed, violations, histories, options):
    for number, operation, detail in violations:
        print(f"Seed {seed} breaks property {number}: {checker.PROPERTIES[number]}.")
        print(f"  {operation}: {detail}" if operation else detail)
    replay = f"{PROGRAM} --seed {seed}" + " --sequences" * options.sequences
    replay += f" --break {options.broken}" if options.broken else ""
    print(f"That was history {histories:,} of this run. Replay it: {replay}")


def _report(totals, broken, of_sequences):
    histories = totals["histories"]
    held = f"property {MUTANTS[broken].property}" if broken else "every property"
    print(
        f"{histories:,} {'history holds' if histories == 1 else 'histories hold'} {held}: "
        f"{totals['operations']:,} operations, {totals['sends']:,} requests, "
        f"{totals['applies']:,} effects, {totals['states']:,} resolutions by an operator."
    )
    print(f"\n{'Row of the recovery table':<48}{'Decisions':>16}{'Histories':>16}")
    for row in Row:
        print(f"{row:<48}{totals['decisions', row]:>16,}{totals['histories', row]:>16,}")
    print(f"\n{'Situation':<64}{'Histories':>16}")
    for situation in situations.OF_SEQUENCES if of_sequences else situations.OF_PLANS:
        print(f"{situation:<64}{totals[situation]:>16,}")
    print(f"\n{'Excused because':<48}{'Second effects':>16}{'False statuses':>16}")
    for excuse in excuses.ALL:
        print(f"{excuse:<48}{totals[1, excuse]:>16,}{totals[3, excuse]:>16,}")


def _parser():
    parser = argparse.ArgumentParser(PROGRAM, description=__doc__)
    add = parser.add_argument
    add("--seeds", type=_count, default=100, metavar="N", help="how many to run (default: 100)")
    add("--from", type=int, default=1, dest="first", metavar="S", help="the first (default: 1)")
    add("--seed", type=int, metavar="S", help="run this one alone, and print its history")
    add("--sequences", action="store_true", help="histories of sequences, not of single plans")
    add("--jobs", type=_count, default=1, metavar="N", help="processes to use (default: 1)")
    add(
        "--break",
        choices=MUTANTS,
        dest="broken",
        metavar="NAME",
        help="break a rule, and run until the property that guards it fails: %(choices)s",
    )
    return parser


def _count(text):
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number from 1")
    return int(text)
