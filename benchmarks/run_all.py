"""Run every benchmark, each in its own process, and print the tables as Markdown."""

import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from harness import parser

from bayesnoise._base.threads import thread_count

LIBRARIES = ("numpy", "scipy", "numba", "pymc", "scikit-learn")
NOT_BENCHMARKS = ("run_all", "harness", "datasets")


def main() -> None:
    arguments = parser(__doc__)
    scripts = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.py"))}
    names = [name for name in scripts if name not in NOT_BENCHMARKS]
    arguments.add_argument("--only", nargs="+", choices=names, default=names)
    options = arguments.parse_args()
    releases = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    print(f"{platform.machine()}, {thread_count()} threads, Python {platform.python_version()}")
    print(releases, flush=True)
    data = ["--data", str(options.data)] if options.data else []
    failed = [n for n in options.only if subprocess.call([sys.executable, scripts[n], *data])]
    if failed:
        sys.exit(f"These benchmarks failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
