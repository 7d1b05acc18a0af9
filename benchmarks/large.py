"""The 425,112-observation model through the command line, with default settings."""

import tempfile
import time
from pathlib import Path

from measure import run_command, write_case
from simulate import make_case, registry


def main() -> None:
    case = make_case(registry, 20_410, seed=1)
    with tempfile.TemporaryDirectory() as folder:
        files = write_case(case, Path(folder))
        for monitor in (["--monitor", ",".join(case.monitor)], []):
            began = time.perf_counter()
            result, cpu, memory = run_command(*files, "--seed", "1", *monitor)
            wall, rows = time.perf_counter() - began, result["summary"].items()
            named = [row for node, row in rows if node.partition("[")[0] in case.monitor]
            print(
                f"{'named' if monitor else 'default'} monitors: {wall:.1f} s ({cpu:.1f} s of CPU), "
                f"set-up {result['seconds']['setup']:.1f} s, {memory:.0f} MiB, "
                f"converged {result['converged']}, R-hat {max(r['rhat'] for r in named):.3f}, "
                f"ESS {min(min(r['ess_bulk'], r['ess_tail']) for r in named):.0f}"
            )


if __name__ == "__main__":
    main()
