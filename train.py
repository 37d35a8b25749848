"""Train a reader: python train.py --config configs/qanet.py"""

import sys

from qa_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(command="train"))
