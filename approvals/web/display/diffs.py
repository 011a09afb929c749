"""Draw the difference between two texts, line by line and then word by word."""

import re
from collections.abc import Hashable, Iterator, Sequence
from html import escape
from itertools import groupby

from rapidfuzz.distance import Indel, Postfix, Prefix

from approvals.web.display import code
from approvals.web.display.budget import Budget
from approvals.web.display.text import lines_of
from effects.text import counted, visible

# Comparing takes a bit of memory for each pair. Past this, all between the ends counts as changed.
MAX_PAIRS = 200_000_000
CONTEXT_LINES = 3
# A shorter run of unchanged lines is quicker to read than to open.
MIN_FOLDED_LINES = 8
# Two lines that share less than this are different lines, and not one that was edited.
MIN_SIMILARITY = 0.5
_WORDS = re.compile(r"\w+|\s+|.", re.DOTALL)


def align(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[bool, range, range]]:
    """Split two sequences into runs. Yield whether each is unchanged, and its places in both."""
    # The library compares hashes. As small integers, different items never have the same.
    numbers: dict[Hashable, int] = {}
    first, second = ([numbers.setdefault(each, len(numbers)) for each in it] for it in (old, new))
    start = Prefix.similarity(first, second)
    end = Postfix.similarity(first[start:], second[start:])
    ends = len(old) - end, len(new) - end
    if (ends[0] - start) * (ends[1] - start) > MAX_PAIRS:
        yield True, range(start), range(start)
        yield False, range(start, ends[0]), range(start, ends[1])
        yield True, range(ends[0], len(old)), range(ends[1], len(new))
        return
    for same, group in groupby(Indel.opcodes(first, second), lambda step: step.tag == "equal"):
        run = list(group)
        yield (
            same,
            range(run[0].src_start, run[-1].src_end),
            range(run[0].dest_start, run[-1].dest_end),
        )


def draw(old: str, new: str, language: str | None, budget: Budget) -> str:
    before, after = lines_of(old), lines_of(new)
    runs = list(align(before, after))
    kept = sum(len(olds) for same, olds, _ in runs if same)
    removed, added = len(before) - kept, len(after) - kept
    summary = f"{counted(removed, 'line')} removed, {added:,} added" if old != new else "No change"
    if not budget.take(len(before) + added):
        return (
            f'<p class="remark">{summary}. Too long to mark. Before:</p>{code.plain_block(old)}'
            f'<p class="remark">After:</p>{code.plain_block(new)}'
        )
    was, now = (code.highlighted(text, language, budget) for text in (old, new))
    # Line ends are named only where they could be all that has changed.
    ends = [{_end(line) for line in lines} for lines in (before, after)]
    name_ends = ends[0] != ends[1] or {"CRLF", ""} <= ends[0]
    parts = []
    for same, olds, news in runs:
        if same:
            rows = [_row("span", now[n], n) for n in news]
            is_last = (olds.stop, news.stop) == (len(before), len(after))
            parts.append(_folded(rows, first=olds.start == news.start == 0, last=is_last))
            continue
        for o, n in zip(olds, news, strict=False):
            was[o], now[n] = _words_marked(before[o], after[n], budget) or (was[o], now[n])
        rows = [_row("del", was[o], o, _end(before[o]) * name_ends) for o in olds]
        rows += [_row("ins", now[n], n, _end(after[n]) * name_ends) for n in news]
        parts.append("".join(rows))
    return f'<p class="remark">{summary}</p> <div class="code changes">{"".join(parts)}</div>'


def _row(tag: str, html: str, index: int, end: str = "") -> str:
    named = f' data-end="{end}"' if end else ""
    return f'<{tag} data-line="{index + 1}"{named}>{html}</{tag}>'


def _end(line: str) -> str:
    return "CRLF" if line.endswith("\r\n") else "" if line.endswith("\n") else "no line end"


def _folded(rows: list[str], *, first: bool, last: bool) -> str:
    """Fold a long run of unchanged lines, except for those next to a change."""
    start, stop = 0 if first else CONTEXT_LINES, len(rows) - (0 if last else CONTEXT_LINES)
    if stop - start < MIN_FOLDED_LINES:
        return "".join(rows)
    summary = f"<summary>{counted(stop - start, 'unchanged line')}</summary>"
    folded = f"<details>{summary}{''.join(rows[start:stop])}</details>"
    return "".join([*rows[:start], folded, *rows[stop:]])


def _words_marked(old: str, new: str, budget: Budget) -> tuple[str, str] | None:
    """Mark the words that differ, if these are two versions of one line with nothing hidden."""
    before, after = _WORDS.findall(old), _WORDS.findall(new)
    runs = list(align(before, after))
    shared = sum(len(before[n].strip()) for same, olds, _ in runs if same for n in olds)
    similar = shared >= MIN_SIMILARITY * max(len(re.sub(r"\s", "", line)) for line in (old, new))
    hidden = any(visible(line, multiline=True) != line for line in (old, new))
    if hidden or not (similar and budget.take(len(runs))):
        return None
    was = "".join(_marked(before[olds.start : olds.stop], same) for same, olds, _ in runs)
    return was, "".join(_marked(after[news.start : news.stop], same) for same, _, news in runs)


def _marked(words: list[str], same: bool) -> str:
    html = escape("".join(words))
    return html if same or not html else f"<b>{html}</b>"
