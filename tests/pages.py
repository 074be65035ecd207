"""The code of the manual. As a script, it runs one page, and checks any output that it shows."""

import contextlib
import io
import math
import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
NUMBER = re.compile(r"\d+\.?\d*")


def code_blocks(page):
    """Return each block of Python, with the block of text that follows it, if any."""
    pattern = r"^```python\n(.*?)^```(?:\n\n```text\n(.*?)^```)?"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.M | re.S)


def ends_alike(printed, shown):
    """Words must match. Numbers may move a little, as samplers differ between releases."""
    printed, shown = printed.split()[-len(shown.split()) :], shown.split()
    words = [[NUMBER.sub("#", word) for word in each] for each in (printed, shown)]
    numbers = [map(float, NUMBER.findall(" ".join(each))) for each in (printed, shown)]
    pairs = zip(*numbers, strict=True)
    return words[0] == words[1] and all(
        math.isclose(a, b, rel_tol=0.3, abs_tol=0.2) for a, b in pairs
    )


if __name__ == "__main__":
    names = {"__name__": "__main__"}
    for place, (code, shown) in enumerate(code_blocks(Path(sys.argv[1])), 1):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile(code, f"{sys.argv[1]}, block {place}", "exec"), names)
        print(output.getvalue())
        if shown and not ends_alike(output.getvalue(), shown):
            sys.exit(f"Block {place} does not print what the page shows.")
