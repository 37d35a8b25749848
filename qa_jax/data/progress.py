"""Progress bars for slow work, shown only on a terminal."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    return tqdm(items, description, disable=None, delay=0.5, leave=False, **options)
