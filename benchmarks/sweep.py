"""Another name for `python -m experiments.sweep`."""

import runpy

if __name__ == "__main__":
    runpy.run_module("experiments.sweep", run_name="__main__")
