"""A prediction matrix four times the size of a Dask cluster's memory."""

import tempfile
import time
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from harness import parser, report

import bayesnoise as bn

WORKERS = 2
WORKER_BYTES = 500 * 10**6
ROWS = 200_000
CHUNK_ROWS = 1000
HYPOTHESES = 4 * WORKERS * WORKER_BYTES // ROWS


def peak_bytes() -> int:
    """Return this process's largest resident size so far, on Linux."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


def main() -> None:
    parser(__doc__).parse_args()
    rng = np.random.default_rng(0)
    y = rng.random(ROWS) < 0.5
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=WORKERS, memory_limit=WORKER_BYTES, **options) as cluster,
        Client(cluster) as client,
    ):
        paths = [Path(folder) / f"{start}.npy" for start in range(0, ROWS, CHUNK_ROWS)]
        for path in paths:
            np.save(path, rng.integers(2, size=(CHUNK_ROWS, HYPOTHESES), dtype=bool))
        matrix = da.map_blocks(
            lambda block_id: np.load(paths[block_id[0]]),
            chunks=((CHUNK_ROWS,) * len(paths), (HYPOTHESES,)),
            meta=np.empty((0, 0), bool),
        )
        # The workers import the library before the clock starts.
        client.run(bn.tally_errors, [0], 1)
        start = time.perf_counter()
        tally = bn.Columns().tally(matrix, y)
        counted = time.perf_counter()
        bn.profile(tally, lam=0.1).vote(matrix)
        voted = time.perf_counter()
        peak = max(client.run(peak_bytes).values())
        expected = (matrix != y[:, None]).sum(0).compute()
        peer = time.perf_counter() - voted
    np.testing.assert_array_equal(tally.errors, expected)
    report(
        f"Columns on {matrix.nbytes / 1e9:g} GB of files, with {WORKERS} Dask workers of "
        f"{WORKER_BYTES / 1e9:g} GB",
        ["tally, s", "times Dask's own count", "vote, s", "peak MB of a worker"],
        [[counted - start, (counted - start) / peer, voted - counted, peak / 1e6]],
    )


if __name__ == "__main__":
    main()
