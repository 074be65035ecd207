"""The code of the manual. As a script, it runs one page, and checks any output that it shows.

It needs only the standard library, so it can also check a bare install of the package.
"""

import contextlib
import io
import re
import sys
from decimal import Decimal
from pathlib import Path

ROOT = Path(__file__).parents[1]
NUMBER = re.compile(r"\d+\.?\d*")
RUNS_MCMC = re.compile(r"\b(pm|pymc)\.sample")


def code_blocks(page):
    """Return each block of Python, with the block of text that follows it, if any."""
    pattern = r"^```python\n(.*?)^```(?:\n\n```text\n(.*?)^```)?"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.M | re.S)


def prints_as_shown(code, printed, shown):
    """Every word and digit must match, except after MCMC, whose draws differ between releases.

    There the sampler's progress comes first, and a number may be off by one in its last digit.
    """
    words = shown.split()
    if not RUNS_MCMC.search(code):
        return printed.split() == words
    ending = " ".join(printed.split()[-len(words) :])
    if NUMBER.sub("#", ending) != NUMBER.sub("#", " ".join(words)):
        return False
    numbers = [map(Decimal, NUMBER.findall(text)) for text in (ending, shown)]
    return all(
        abs(got - expected) <= Decimal(1).scaleb(expected.as_tuple().exponent)
        for got, expected in zip(*numbers, strict=True)
    )


def check(page):
    """Run a page, and return a report on each block that does not print what the page shows."""
    names = {"__name__": "__main__"}
    reports = []
    for place, (code, shown) in enumerate(code_blocks(page), 1):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile(code, f"{page}, block {place}", "exec"), names)
        printed = output.getvalue()
        print(printed)
        if shown and not prints_as_shown(code, printed, shown):
            reports.append(f"Block {place} prints\n{printed[-1000:]}but the page shows\n{shown}")
    return reports


if __name__ == "__main__":
    sys.exit("\n".join(check(Path(sys.argv[1]))) or None)
