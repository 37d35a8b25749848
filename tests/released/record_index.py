"""Archive an index, its documents and its searches, as the qa_jax on the path makes them.

From an empty folder: PYTHONPATH=CHECKOUT python record_index.py COMMIT-index.tar.xz
"""

import json
import sys
import tarfile
from pathlib import Path

from reportlab.pdfgen.canvas import Canvas

from qa_jax.documents.index import Index

TEXTS = {
    "docs/harbour.txt": "Dorfiju was born in 1931. The ferries run from the Straße pier at noon.",
    "docs/fees.html": "<h1>Fees</h1><p>A mooring costs $45<sup>2</sup> a night.</p>",
    "docs/share/boats.md": "# Boats\n\nThe ferry is painted green. 渡船是绿色的。",
    "docs/share/rooms.csv": "Room,Floor,Seats\nOsprey,second,12\nHeron,third,30\n",
    "docs/notice.txt": "매표소는 아홉 시에 엽니다.",
    "docs/broken.docx": "PK and no more",
}
QUESTIONS = [
    "When does a ferry run?",
    "Straße",
    "What does a mooring cost?",
    "tides",
    "渡船是绿色的",
    "How many seats has Heron?",
    "매표소는 언제 엽니까?",
]

if __name__ == "__main__":
    for name, text in TEXTS.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8")
    canvas = Canvas("docs/tides.pdf", invariant=True)
    for line in ("A cover", "The tides turn at six."):
        canvas.drawString(50, 600, line)
        canvas.showPage()
    canvas.save()
    (index := Index(Path("index"))).update([Path("docs")])
    found = {
        q: [[p.text, p.file, p.page, p.heading] for p in index.search(q, 10)] for q in QUESTIONS
    }
    Path("expected.json").write_text(json.dumps(found))
    with tarfile.open(sys.argv[1], "w:xz") as archive:
        for name in ("docs", "index", "expected.json"):
            archive.add(name)
