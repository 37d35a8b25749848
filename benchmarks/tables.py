"""Another name for `python -m experiments.tables`."""

import runpy

if __name__ == "__main__":
    runpy.run_module("experiments.tables", run_name="__main__")
