"""`python inside_papermill.py NOTEBOOK PARALLEL PARAMETER VALUE...` prints each run's metric."""

import sys
from concurrent.futures import ProcessPoolExecutor

import papermill


def metric_for(value: str) -> str:
    parameters = {sys.argv[3]: int(value)}
    done = papermill.execute_notebook(sys.argv[1], f"out-{value}.ipynb", parameters, progress_bar=False)
    return "".join(output["text"] for output in done.cells[-1].outputs)


if __name__ == "__main__":
    with ProcessPoolExecutor(int(sys.argv[2])) as pool:
        print(*pool.map(metric_for, sys.argv[4:]))
