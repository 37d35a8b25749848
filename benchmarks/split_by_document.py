"""Another name for `python -m experiments.split_by_document`."""

import runpy

if __name__ == "__main__":
    runpy.run_module("experiments.split_by_document", run_name="__main__")
