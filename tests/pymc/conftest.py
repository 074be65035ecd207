"""Short chains on a few rows do not repay a compiler, so only tests named "compiled" use one."""

import numpy as np
import pytensor
import pytest


@pytest.fixture(autouse=True)
def interpreted(request):
    flags = {} if "compiled" in request.node.name else {"mode": "FAST_COMPILE"}
    # NumPy warns of what compiled graphs pass over, such as log(0) in a branch not taken.
    with pytensor.config.change_flags(**flags), np.errstate(all="ignore"):
        yield
