"""Another name for `python -m experiments.subset`."""

import runpy

if __name__ == "__main__":
    runpy.run_module("experiments.subset", run_name="__main__")
