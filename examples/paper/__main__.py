"""Check the claims of the paper and the lecture, and draw a figure for each experiment.

    python -m examples.paper [NAME ...] [--out DIR] [--small] [--overwrite]

Figure 5 needs mnist_5k.npz in the folder that DASK_UAT_DATA names; without it, scikit-learn's
digits stand in.
"""

import argparse
import importlib
import json
import time
from pathlib import Path

from examples.paper import EXPERIMENTS


def main(argv=None):
    parser = argparse.ArgumentParser("python -m examples.paper", description=__doc__.split("\n")[0])
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(EXPERIMENTS)}; default: all")
    parser.add_argument("--out", type=Path, default=Path("paper-figures"))
    parser.add_argument("--small", action="store_true", help="fewer samples, seeds and neurons")
    parser.add_argument("--overwrite", action="store_true")
    arguments = parser.parse_args(argv)
    names, out = arguments.names or EXPERIMENTS, arguments.out
    for name in names:
        if name not in EXPERIMENTS:
            parser.error(f"There is no experiment {name!r}. Choose from {', '.join(EXPERIMENTS)}.")
        if any(out.glob(f"{name}.*")) and not arguments.overwrite:
            parser.error(f"{out} already has {name}. Choose another --out, or give --overwrite.")
    out.mkdir(parents=True, exist_ok=True)
    for name in names:
        start = time.perf_counter()
        result = importlib.import_module(f"examples.paper.{name}").run(arguments.small)
        result.save_figure(out / f"{name}.png")
        record = {"verdicts": result.verdicts, "numbers": result.numbers}
        text = json.dumps(record, indent=1, default=lambda array: array.tolist())
        (out / f"{name}.json").write_text(text + "\n")
        print(f"{name} ({time.perf_counter() - start:.0f} s)")
        for claim, verdict in result.verdicts.items():
            print(f"    {claim}: {verdict}", flush=True)


if __name__ == "__main__":
    main()
