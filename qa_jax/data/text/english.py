"""The English words and patterns that searching and writing questions rely on."""

import re

STOP_WORDS = frozenset(
    """a an and are as at be been by can could did do does for from had has have how in is it its
    many much of on or s should that the their there these they this to was were what when where
    which who whom whose why will with would""".split()  # noqa: SIM905
)
AUXILIARY = (
    "is|are|was|were|has|have|had|can|could|will|would|may|might|must|shall|should|do|does|did"
)
NAME = r"(?<![\w'-])[A-Z][\w&-]*(?:(?: of| de| van| von)? [A-Z][\w&-]*)*"
NUMBER = r"(?<![\w.,-])\d+(?:[.,]\d+)*"

_OPENERS = re.compile(
    r"(?:The|An?|It|Its|In|On|At|By|For|As|If|This|These|That|Those|They|Their|There|We|Our|You|"
    r"Your|He|She|His|Her|All|Each|Any|Some|Most|When|While|After|Before|However|Although)\b"
)


def is_name(text: str) -> bool:
    """Tell whether capitalised words are more than a sentence's usual first one."""
    return not _OPENERS.fullmatch(text)
