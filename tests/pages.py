"""Finding the code in the manual. As a script, it runs the code blocks of one page in order."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def code_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


if __name__ == "__main__":
    for number, block in enumerate(code_blocks(Path(sys.argv[1])), 1):
        exec(compile(block, f"{sys.argv[1]}, block {number}", "exec"))
