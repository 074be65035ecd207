"""The cost of one draw of the infinite class with all four rules, as the number of rows grows."""

import numpy as np
from harness import parser, peak_megabytes, report, seconds, verdict

import bayesnoise as bn
from bayesnoise import theory

SIZES = (10**3, 10**4, 10**5)
# The simulator draws 32 arrivals for each error count, and no method can skip drawing them.
ARRIVALS = 32


def measure(world: theory.Problem, lam: float | str, m: int) -> tuple[float, float, float]:
    """Return the seconds and megabytes of one draw, and the seconds of its random numbers."""

    def draw() -> list[float]:
        posteriors = bn.compare(world.tally(m, rng=0), lam=lam)
        return [world.risk(post) for post in posteriors.values()]

    rng = np.random.default_rng(0)
    floor = seconds(lambda: rng.exponential(size=ARRIVALS * m))
    return seconds(draw), peak_megabytes(draw), floor


def main() -> None:
    parser(__doc__).parse_args()
    cases = [(theory.WorstCase(), 1), (theory.WorstCase(), "sqrt"), (theory.WellSpecified(), 1)]
    costs = []
    targets = []
    for world, lam in cases:
        name = f"{type(world).__name__}, lambda = {lam}"
        times, memory, floors = np.transpose([measure(world, lam, m) for m in SIZES])
        for m, time, megabytes, floor in zip(SIZES, times, memory, floors, strict=True):
            costs.append([name, f"{m:,}", time, megabytes, time / floor])
        growth = times[-1] / times[0]
        targets.append(
            [f"{name}: time at 10^5 over 10^3, at most 100", growth, verdict(growth <= 100)]
        )
        targets.append([f"{name}: seconds at 10^5, under 1", times[-1], verdict(times[-1] < 1)])
    header = ["problem", "rows", "seconds", "peak MB", "over drawing its random numbers"]
    report("One draw of the infinite class, with all four rules", header, costs)
    report("Targets", ["target", "measured", "verdict"], targets)


if __name__ == "__main__":
    main()
