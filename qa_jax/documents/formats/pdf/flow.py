"""The joining of lines into paragraphs and headings, across hyphens, columns and pages."""

import functools
import itertools
import re
import statistics
from collections.abc import Callable, Iterator, Sequence, Set

from qa_jax.documents.blocks import BETWEEN_BLOCKS, Block, Heading, Paragraph, Row
from qa_jax.documents.formats.pdf.layout import LIST_MARKER, Table, TextLine
from qa_jax.documents.formats.pdf.pieces import Piece, usual_size
from qa_jax.documents.formats.tables import is_amount, table_blocks
from qa_jax.documents.terms import UNSPACED

_LONGEST_HEADING = 120
_NARROWEST_COLUMN = 10  # In sizes of the type.
_BROKEN = re.compile(r"\w[-\u00ad]$")
_BREAK = re.compile(f"[ {UNSPACED}]")
_FINISHED = re.compile(r"[.!?:\u3002][\"'\u201d\u2019)⁰¹²³⁴⁵⁶⁷⁸⁹]*$")
_LABELLED = re.compile(r"[^\W\d][\w .]{0,30}: .*[^,;]$")
_WORD = re.compile(r"\w+(?:-\w+)*")
_BROKEN_OFF = re.compile(r"(?<![\w-])([\w-]*\w)-$")
_NEEDS_NO_SPACE = re.compile(
    f"\\S[\u00ad\u2013\u2014]\n|[{UNSPACED}\u3001\u3002\uff0c]\n[{UNSPACED}]"
)
_BEGINNING = re.compile(  # That keeps its hyphen.
    "all|half|non|self|well|part|full|long|short|high|low|cross|first|second|third|two|three|four"
)
_NUMBER = re.compile("(twen|thir|for|fif|six|seven|eigh|nine)ty")
_ENDING = re.compile(
    r"(.{1,3}|ment|ness|ship|tion|ance|ence|able|less|hood|ally|ful|teen(th)?|i[acs].*|ish.*)(s|ly)?"
)
_LINES_TO_SHOW_A_HABIT = 40

Group = list[TextLine] | Table


def flow(parts: Sequence[TextLine | Table]) -> Iterator[Block]:
    lines = [part.piece for part in parts if isinstance(part, TextLine)]
    size, join = usual_size(lines), _joiner([line.text for line in lines])
    larger = sorted({line.size for line in lines if line.size > 1.12 * size}, reverse=True)
    is_bold_rare = 2 * sum(line.is_bold for line in lines) <= len(lines)
    for group in _groups(parts, size):
        if isinstance(group, Table):
            yield from table_blocks(group.rows, bold=group.bold)
            continue
        first, *rest = _paragraph(group, join)
        lead = group[0].piece
        is_brief = len(first.text) <= _LONGEST_HEADING and not rest
        stands_out = lead.is_bold and is_bold_rare and not _FINISHED.search(first.text)
        if is_brief and (lead.size in larger or stands_out):
            yield Heading(first.text, 1 + sum(one > lead.size for one in larger), first.page)
        else:
            yield from (first, *rest)


def _groups(parts: Sequence[TextLine | Table], size: float) -> list[Group]:
    """Return the lines of each paragraph, and each whole table."""
    groups: list[Group] = []
    widest, body = _widest_leading(parts), None
    for part in parts:
        if isinstance(part, Table):
            body = None
            if not _extend_table(groups, part):
                groups.append(part)
        elif body and _continues(body[-1], part, widest):
            body.append(part)  # Past any footnotes, which then come after the whole paragraph.
        elif groups and isinstance(last := groups[-1], list) and _continues(last[-1], part, widest):
            last.append(part)
        else:
            groups.append(started := [part])
            body = started if part.piece.size > 0.9 * size else body
    return groups


def _widest_leading(parts: Sequence[TextLine | Table]) -> float:
    """Return the most that two lines of one paragraph are apart."""
    pieces = [part.piece for part in parts if isinstance(part, TextLine)]
    leadings = [
        (above.baseline - below.baseline) / below.size
        for above, below in itertools.pairwise(pieces)
        if below.text[:1].islower() and above.baseline > below.baseline
    ]
    return max(1.5, 1.15 * statistics.median_low(leadings or [0]))


def _continues(above: TextLine, line: TextLine, widest: float) -> bool:
    before, after = above.piece, line.piece
    opening = after.text.split(" ", 1)[0]
    is_finished = bool(_FINISHED.search(before.text[-8:]))
    if abs(before.size - after.size) > 0.08 * after.size:
        return False
    if LIST_MARKER.fullmatch(opening) and (is_finished or not opening[0].isdigit()):
        return False
    if _LABELLED.match(before.text) and _LABELLED.match(after.text):
        return False
    is_broken = bool(_BROKEN.match(before.text[-2:])) or (opening[0].islower() and not is_finished)
    runs_on = is_broken or (before.is_bold == after.is_bold and _is_full(above, after, is_finished))
    if before.page == after.page and before.baseline > after.baseline:
        return runs_on and before.baseline - after.baseline < widest * after.size
    return runs_on and not is_finished


def _is_full(line: TextLine, following: Piece, is_finished: bool) -> bool:
    """Return whether a line ended for want of room for the next word, rather than by choice."""
    width = line.piece.right - line.piece.left
    letter = (following.right - following.left) / len(following.text)
    word = _BREAK.split(following.text, maxsplit=1)[0]
    slack = width / 12 if is_finished else width / 3
    is_a_column = width + line.room > _NARROWEST_COLUMN * line.piece.size
    return is_a_column and line.room < max(letter * (len(word) + 3), slack)


def _paragraph(
    lines: Sequence[TextLine], join: Callable[[str, str], tuple[str, str]]
) -> Iterator[Paragraph]:
    """Join a paragraph's lines, into one part for each page that it is on."""
    pieces, gap = [line.piece for line in lines], BETWEEN_BLOCKS
    texts = [re.sub("^[\uf000-\uf8ff]", "•", pieces[0].text)]  # A bullet, in a font of symbols.
    for before, after in itertools.pairwise(pieces):
        texts[-1], between = join(texts[-1], after.text)
        if after.page != before.page:
            yield Paragraph("".join(texts), before.page, gap)
            texts, gap = [after.text], between
        else:
            texts += [between, after.text]
    yield Paragraph("".join(texts), pieces[-1].page, gap)


def _joiner(lines: Sequence[str]) -> Callable[[str, str], tuple[str, str]]:
    """Return `join_lines`, with the words that no line's end broke and their parts."""
    whole = (_BROKEN_OFF.sub("", line) if line[-1] == "-" else line for line in lines)
    words = set(_WORD.findall(" ".join(set(" ".join(whole).casefold().split()))))
    words |= {part for word in words if "-" in word for part in word.split("-")}
    ends = filter(None, itertools.starmap(_halves, itertools.pairwise(lines)))
    joined = ("".join(halves).casefold() for halves in ends)
    # Word processors do not break words, unless asked to.
    may_break = len(lines) < _LINES_TO_SHOW_A_HABIT or not words.isdisjoint(joined)
    return functools.partial(join_lines, words=words, may_break=may_break)


def join_lines(before: str, after: str, words: Set[str], may_break: bool = True) -> tuple[str, str]:
    """Return the first line without a hyphen that only broke a word, and what joins the two."""
    if not (halves := _halves(before, after)):
        return before, "" if _NEEDS_NO_SPACE.search(f"{before[-2:]}\n{after[0]}") else " "
    head, tail = halves
    left, right = head.casefold(), tail.casefold()
    if left + right in words and left.isalpha() and f"{left}-{right}" not in words:
        return before[:-1], ""
    if right in ("and", "or"):  # As in "short- and long-term".
        return before, " "
    is_a_code = not (left + right).isalpha() or head[-1].isupper() or tail[0].isupper()
    is_a_word = _BEGINNING.fullmatch(left) or (left in words and len(left) > 3)
    is_a_compound = f"{left}-{right}" in words or (is_a_word and not _ENDING.fullmatch(right))
    stays = is_a_code or is_a_compound or _NUMBER.fullmatch(left) or not may_break
    return before if stays else before[:-1], ""


def _halves(before: str, after: str) -> tuple[str, str] | None:
    head, tail = before[-1] == "-" and _BROKEN_OFF.search(before), _WORD.match(after)
    return (head[1], tail[0]) if head and tail else None


def _extend_table(groups: list[Group], table: Table) -> bool:
    """Add a table to the one before, if only a page's end or a single line came between."""
    label = groups[-1] if groups and isinstance(groups[-1], list) and len(groups[-1]) == 1 else []
    above = groups[-1 - len(label)] if len(groups) > len(label) else None
    if not isinstance(above, Table) or len(above.columns) != len(table.columns):
        return False
    pairs = zip(above.columns, table.columns, strict=True)
    first = table.rows[0]
    has_no_header = any(map(is_amount, first.cells))
    is_overleaf = first.page != above.rows[-1].page and not label
    if not all(a[0] < b[1] and b[0] < a[1] for a, b in pairs) or not (has_no_header or is_overleaf):
        return False
    for line in label:
        above.rows.append(Row((line.piece.text,) * len(table.columns), page=line.piece.page))
        groups.pop()
    above.rows.extend(table.rows)
    above.bold.update(table.bold)
    return True
