"""Run `hiergraph evaluate` as a user would: the loan study's results, and its time and memory.

python scripts/benchmarks/evaluation.py study   writes results/sba_sample/
python scripts/benchmarks/evaluation.py speed   writes results/evaluation_speed.md

Both read the loan sample under HIERGRAPH_DATA.
"""

import os
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from reporting import RESULTS, machine, markdown

from hiergraph.core.outputs import staged_file, staged_folder
from hiergraph.datasets import simulate_loans, write_table

DATA = Path(os.environ["HIERGRAPH_DATA"])
SAMPLE = DATA / "raw" / "SBAnational_sample.csv"
STUDY = ("--config", RESULTS.parent / "configs" / "sba.toml")
COMMAND = "python scripts/benchmarks/evaluation.py"


def run(file: Path, options: tuple, out: Path) -> dict[str, str]:
    """Evaluate in a new process, so that imports count and the peak memory is its own."""
    command = [sys.executable, "-m", "hiergraph", "evaluate", file, *options, "--out", out]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    if status:
        sys.exit(f"Failed: {command}")
    return {
        "Seconds": f"{time.perf_counter() - start:.0f}",
        "CPU seconds": f"{usage.ru_utime + usage.ru_stime:.0f}",
        "Peak GB": f"{usage.ru_maxrss / (1e9 if sys.platform == 'darwin' else 1e6):.2f}",
        "Report MB": f"{(out / 'report.html').stat().st_size / 1e6:.1f}",
    }


def study(work: Path) -> None:
    with staged_folder(RESULTS / "sba_sample") as scratch:
        run(SAMPLE, (*STUDY, "--titles", DATA / "naics" / "naics_codes.csv"), work)
        for name in ("metrics.csv", "tsne.png"):
            shutil.copy(work / name, scratch)
        origin = (
            f"\nWritten, with `metrics.csv` and `tsne.png`, by `{COMMAND} study`, from a sample of "
            "the U.S. Small Business Administration's loans (Li, Mickel and Taylor, 2018).\n"
        )
        (scratch / "README.md").write_text((work / "published.md").read_text() + origin)


def speed(work: Path) -> None:
    full, many = work / "full.csv", work / "many.csv"
    write_table(simulate_loans(688_081, 1311).loans, full)
    write_table(simulate_loans(300_000, 100_000).loans, many)
    plain = ("--target", "default", "--code", "NAICS:naics")
    cases = {
        "Loan sample, default": (SAMPLE, (*STUDY, "--no-study")),
        "Loan sample, whole study": (SAMPLE, STUDY),
        "688,081 simulated loans, default": (full, plain),
        "688,081 simulated loans, whole study": (full, (*plain, "--study")),
        "300,000 simulated loans in 100,000 codes, default": (many, plain),
    }
    rows = [{"Evaluation": name, **run(*case, work / "out")} for name, case in cases.items()]
    with staged_file(RESULTS / "evaluation_speed.md") as scratch:
        scratch.write_text(
            f"# Time and memory of `hiergraph evaluate`\n\n`{COMMAND} speed`, on {machine()}. "
            f"One run each, from start to written report.\n\n{markdown(pd.DataFrame(rows))}\n"
        )


if __name__ == "__main__":
    jobs = {"study": study, "speed": speed}
    if len(sys.argv) != 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    with TemporaryDirectory() as folder:
        jobs[sys.argv[1]](Path(folder))
