"""Mail, as a mail program shows it."""

from email.message import EmailMessage

import pytest

from qa_jax.documents.formats import is_document, read_document
from tests.documents.samples import texts_of, write

BODY = "The ferry to Malmö leaves from the north pier, " * 3 + "and costs £4."


@pytest.fixture
def message():
    message = EmailMessage()
    message["Subject"], message["From"] = "Färja", "Zoë <zoe@example.org>"
    return message


@pytest.mark.parametrize("transfer", ["quoted-printable", "base64", "8bit"])
@pytest.mark.parametrize("charset", ["utf-8", "iso-8859-1"])
def test_its_headers_and_body_are_decoded(transfer, charset, message, tmp_path):
    message.set_content(BODY, charset=charset, cte=transfer)
    path = write(tmp_path, {"a.eml": bytes(message)}) / "a.eml"
    assert is_document(path)
    assert texts_of(path) == [f"Färja\n\nFrom: Zoë <zoe@example.org>.\n\n{BODY}"]


def test_one_form_of_the_body_is_read_and_an_attachment_is_named(message, tmp_path):
    message.set_content("See the other form.")
    message.add_alternative("<p hidden>Preview<p>It is <b>£4</b>.", subtype="html")
    message.get_payload()[1].add_related(
        b"GIF", "image", "gif", cid="<a>", filename="logo.gif", disposition="inline"
    )
    message.add_attachment(b"%PDF", "application", "pdf", filename="fares.pdf")
    blocks, omissions = read_document(write(tmp_path, {"a.eml": bytes(message)}) / "a.eml")
    assert [block.text for block in blocks[2:]] == ["It is £4."]
    assert omissions == ["its attachment fares.pdf is not read; save it as a file"]


def test_a_forwarded_message_is_read_with_its_flowed_lines_joined(message, tmp_path):
    message.set_content("It leaves \nat noon.", params={"format": "flowed"})
    (outer := EmailMessage()).set_content("See below.")
    outer.add_attachment(message)
    (text,) = texts_of(write(tmp_path, {"a.eml": bytes(outer)}) / "a.eml")
    assert text == "See below.\n\nFärja\n\nFrom: Zoë <zoe@example.org>.\n\nIt leaves at noon."
