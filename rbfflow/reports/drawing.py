"""The program behind `painter`: it draws a picture for each line, up to an empty one."""

import gc
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from itertools import takewhile


def draw(line: bytes) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    order = json.loads(line)
    # A label with $ signs in it stays text. A title at a fixed height, and margins set once,
    # halve the time of measuring text.
    with matplotlib.rc_context({"text.parse_math": False, "axes.titley": 1}):
        figure = Figure(order["size"], dpi=110)
        axes = figure.subplots()
        for method, arguments, keywords in order["calls"]:
            getattr(axes, method)(*arguments, **keywords)
        figure.tight_layout(pad=0.8)
        figure.set_layout_engine(None)
        figure.savefig(order["path"], pil_kwargs={"compress_level": 3})


def main() -> None:
    # Both would only take time from the run: BLAS's idle threads spin, and little becomes garbage.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.disable()
    # This thread only reads, so that a full pipe never keeps the run waiting.
    with ThreadPoolExecutor(1) as pool:
        for module in ("matplotlib.figure", "matplotlib.backends.backend_agg"):
            pool.submit(import_module, module)
        list(pool.map(draw, takewhile(bytes.strip, sys.stdin.buffer)))
    # The run need not wait for the interpreter to tidy up.
    os._exit(0)


if __name__ == "__main__":
    main()
