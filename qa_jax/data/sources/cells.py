"""The repair of what a spreadsheet or pandas does to an answer."""

import ast
import contextlib
import datetime
import json
import math
import re
from typing import Any

from qa_jax.data.sources.offsets import occurs_as_words

_NUMERAL = re.compile(
    r"(?:(?<![\w-])-)?(?<![\w.,])(?:\d+(?:[.,]\d+)*|\.\d+)(?:[eE][-+]?\d+)?(?: ?%)?"
)
_CURRENCY = "$\u20ac\u00a3\u00a5 "
_DATE_FORMS = (
    *("{0:%Y-%m-%d}", "{0.day} {0:%B %Y}", "{0:%B} {0.day}, {0.year}", "{0:%B} {0.day} {0.year}"),
    *("{0.day} {0:%b %Y}", "{0:%b} {0.day}, {0.year}"),
    *("{0:%d/%m/%Y}", "{0:%m/%d/%Y}", "{0:%d.%m.%Y}"),
    *("{0.day}/{0.month}/{0.year}", "{0.month}/{0.day}/{0.year}", "{0:%B %Y}", "{0:%b %Y}"),
    *("{0.day} {0:%B}", "{0:%B} {0.day}", "{0.month}/{0.day}", "{0.month}-{0.day}"),
    *("{0.day}/{0.month}", "{0.day}-{0.month}"),
)
# How a spreadsheet writes a date into a text file, by the user's region.
_SAVED_DATES = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%Y"),
    *("%Y/%m/%d", "%Y-%m-%d", "%Y-%m-%d 00:00:00", "%d-%b-%y", "%d-%b-%Y", "%b-%y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
DAY_ZERO = datetime.date(1899, 12, 30)  # A date that has lost its format counts days from this.
_TIME_FORMS = ("{0:%H:%M:%S}", "{0:%H:%M}", "{0.hour}:{0:%M}", "{1}:{0:%M %p}", "{1} {0:%p}")
_LONGEST_STRUCTURE = 100_000


def answer_as_written(value: Any, context: str, start: int) -> str:
    """Return the answer as the context has it, where a cell has 1998.0 for 1998, 0.12 for 12%."""
    if value is None:
        return ""
    if isinstance(value, datetime.date | datetime.time):
        forms = _TIME_FORMS if isinstance(value, datetime.time) else _DATE_FORMS
        hour = getattr(value, "hour", 0) % 12 or 12
        spellings = [form.format(value, hour) for form in forms]
        return next((one for one in spellings if occurs_as_words(one, context)), spellings[0])
    text = as_text(value)
    if start >= 0 and context.startswith(text, start) and isinstance(value, str):
        return text
    numbers, dates = _values_of(text), _dates_of(text.strip())
    if not (numbers or dates) or occurs_as_words(text.strip(), context):
        return text
    for numeral in sorted(_NUMERAL.finditer(context), key=lambda found: abs(found.start() - start)):
        if any(math.isclose(a, b, rel_tol=1e-12) for a in numbers for b in _values_of(numeral[0])):
            return numeral[0]
    # 04/03/2021 may be either of two days, and the context must name just one of them.
    written = [one for date in dates if (one := _date_in(context, date))]
    return written[0] if len(written) == 1 else text


def as_text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_structure(cell: Any) -> Any:
    """Parse the list or record that JSON, Python or NumPy printed into a cell, if it is one."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("[", "{")):
        return cell
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if len(cell) <= _LONGEST_STRUCTURE:
            return ast.literal_eval(
                _WithoutArrays().visit(ast.parse(_with_commas(cell), mode="eval"))
            )
    return cell


def _with_commas(cell: str) -> str:
    """Add the commas that NumPy does not print, or Python would join a list's strings into one."""
    item = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+"""
    if re.fullmatch(rf"\[\s*(?:(?:{item})\s+)+(?:{item})\s*\]", cell.strip()):
        return f"[{', '.join(re.findall(item, cell))}]"
    return cell.strip()


class _WithoutArrays(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_array = isinstance(node.func, ast.Name) and node.func.id == "array" and node.args
        return self.visit(node.args[0]) if is_array else node


def _dates_of(text: str) -> set[datetime.date]:
    if re.fullmatch(r"[0-9]{5}", text):
        return {DAY_ZERO + datetime.timedelta(int(text))}
    dates = set()
    for form in _SAVED_DATES if len(text) < 20 and re.search(r"\W\d\d", text) else ():
        with contextlib.suppress(ValueError):
            dates.add(datetime.datetime.strptime(text, form).date())
    return dates


def _date_in(context: str, date: datetime.date) -> str | None:
    """Find a date with its year, and with its day unless that is the 1st, which Excel makes up."""
    forms = [form for form in _DATE_FORMS if "%Y" in form or "year" in form]
    spellings = (form.format(date) for form in forms if date.day == 1 or "d" in form)
    return next((one for one in spellings if occurs_as_words(one, context)), None)


def _values_of(text: str) -> list[float]:
    """Read a numeral with a point as the decimal mark, and with a comma. Other text has none."""
    text = text.strip().strip(_CURRENCY)
    if not _NUMERAL.fullmatch(text):
        return []
    digits, scale, values = text.rstrip("% "), 0.01 if text.endswith("%") else 1, []
    for thousands, decimal in (",.", ".,"):
        with contextlib.suppress(ValueError):
            ungrouped = re.sub(rf"(?<=\d){re.escape(thousands)}(?=\d{{3}}(?!\d))", "", digits)
            if thousands not in ungrouped:
                values.append(float(ungrouped.replace(decimal, ".")) * scale)
    return values
