"""`python inside_papermill.py NOTEBOOK PARALLEL VALUE...` prints each run's metric."""

import sys
from concurrent.futures import ProcessPoolExecutor

import papermill


def metric_for(value: str) -> str:
    parameters = {"modulus": int(value)}
    done = papermill.execute_notebook(sys.argv[1], f"out-{value}.ipynb", parameters, progress_bar=False)
    return "".join(output["text"] for output in done.cells[-1].outputs)


if __name__ == "__main__":
    with ProcessPoolExecutor(int(sys.argv[2])) as pool:
        print(*pool.map(metric_for, sys.argv[3:]))
