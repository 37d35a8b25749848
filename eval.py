"""Score a reader: python eval.py --checkpoint runs/qanet"""

import sys

from qa_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(command="eval"))
