"""The reader of mail, which takes a message's subject, addresses, date and body."""

import codecs
import email.policy
import re
from collections.abc import Iterator
from typing import Any

from qa_jax.documents.blocks import Block, Content, Heading, Paragraph, Row
from qa_jax.documents.formats.web import read_html


def read_mail(content: bytes) -> Content:
    message = email.message_from_bytes(
        content.removeprefix(codecs.BOM_UTF8), policy=email.policy.default
    )
    attached = (
        part.get_filename()
        for part in message.walk()
        if "Content-ID" not in part or part.is_attachment()
    )
    omissions = [
        f"its attachment {name} is not read; save it as a file" for name in attached if name
    ]
    return Content(list(_blocks(message)), omissions)


def _blocks(part: Any) -> Iterator[Block]:
    import webencodings

    if part["Subject"]:
        yield Heading(str(part["Subject"]), 1)
    yield from (Row((f"{n}:", str(part[n]))) for n in ("From", "To", "Cc", "Date") if part[n])
    if (kind := part.get_content_type()) == "multipart/alternative":  # The last form is the best.
        forms = [one for one in part.iter_parts() if one.get_body() is not None]
        yield from (block for one in forms[-1:] for block in _blocks(one))
    elif part.is_multipart():
        yield from (block for one in part.get_payload() for block in _blocks(one))
    elif kind in ("text/plain", "text/html") and not part.get_filename():
        encoding = webencodings.lookup(part.get_content_charset("")) or "utf-8"
        text = webencodings.decode(part.get_payload(decode=True), encoding)[0].replace("\r\n", "\n")
        if part.get_param("format") == "flowed":  # A line that ends in a space goes on.
            text = re.sub(r"(?m)(?<!^--) \n(?!\n)", " " * (part.get_param("delsp") != "yes"), text)
        yield from read_html(text).blocks if kind == "text/html" else [Paragraph(text.strip())]
