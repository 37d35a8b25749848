import sys

from qa_jax.cli import main

sys.exit(main())
