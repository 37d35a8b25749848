"""Small documents, and their text as a reader is given it."""

from reportlab.pdfgen.canvas import Canvas

from qa_jax.documents.formats import read_document
from qa_jax.documents.passages import make_passages


def write_pdf(path, pages):
    """Each page is lines of text, or (x, y, text) with perhaps a size, or a function that draws."""
    canvas = Canvas(str(path))
    for items in pages:
        for number, item in enumerate(items):
            if callable(item):
                item(canvas)
                continue
            x, y, text, *size = (50, 700 - 14 * number, item) if isinstance(item, str) else item
            canvas.setFont("Helvetica", *size or [11])
            canvas.drawString(x, y, text)
        canvas.showPage()
    canvas.save()
    return path


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def stored_bytes(folder):
    """All that is in an index's folder, with any journal."""
    return b"".join(path.read_bytes() for path in folder.iterdir())


def passages_of(path, encoding=None):
    return list(make_passages(read_document(path, encoding).blocks, "", path.name))


def texts_of(path, encoding=None):
    return [passage.text for passage in passages_of(path, encoding)]
