"""Time each data reader on a table of simulated values: python benchmarks/readers.py [ROWS]."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from pybugs.data import load_data


def texts(columns: dict[str, np.ndarray]) -> dict[str, str]:
    cells = {
        name: [cell.replace("nan", "NA") for cell in map(str, values.tolist())]
        for name, values in columns.items()
    }
    vectors = [f"{name} = c({', '.join(column)})" for name, column in cells.items()]
    table = "\n".join(map(",".join, zip(*cells.values())))
    csv = ",".join(cells) + "\n" + table
    return {
        "BUGS list": f"list({', '.join(vectors)})",
        "R dump": "\n".join(vectors).replace("=", "<-"),
        "rectangular": "[] ".join(cells) + "[]\n" + table.replace(",", " ") + "\nEND",
        "CSV": csv,
        "CSV, decimal commas": csv.replace(",", ";").replace(".", ","),
        "JSON": json.dumps({name: values.tolist() for name, values in columns.items()}),
    }


def main(rows: int) -> None:
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, rows)).round(5)
    z[::100] = np.nan
    columns = {"x": x, "z": z, "g": rng.integers(1, 100, rows), "y": rng.poisson(5, rows)}
    print(f"| {rows:,} rows, 4 columns | MB | seconds |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data")
        for form, text in texts(columns).items():
            path.write_text(text)
            began = time.perf_counter()
            data = load_data(path)
            seconds = time.perf_counter() - began
            np.testing.assert_array_equal(data["z"], z)
            print(f"| {form} | {len(text) / 1e6:.0f} | {seconds:.2f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500_000)
