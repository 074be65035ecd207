"""Print pip constraints that hold each run-time dependency at its declared lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["dask"]:
    print(re.sub(r"(\[.*\])?>=", "==", requirement))
