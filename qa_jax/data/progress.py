"""Progress bars for slow work, shown only on a terminal or in a notebook."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    disable = False if "ipykernel" in sys.modules else None
    return tqdm(items, description, disable=disable, delay=0.5, leave=False, **options)
