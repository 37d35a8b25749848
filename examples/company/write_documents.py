"""Adds the company's PDF, Word and Excel files to its folder, or to the folder that is named."""

import sys
from pathlib import Path
from typing import Any

import docx
import openpyxl
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import Paragraph, SimpleDocTemplate, Spacer, Table

# A heading starts with "#", and a table is a list of rows.
Parts = list[str | list[list[str]]]

CONTRACTS = {
    "alder-cleaning.pdf": ("Alder Cleaning Ltd", "office cleaning", "1 February 2030", "24 months", "€3,400", "30 days", "three months", "€250,000", "the facilities manager", "Ireland"),
    "brightwell-security.pdf": ("Brightwell Security Ltd", "night patrols", "15 April 2030", "36 months", "€5,950", "45 days", "six months", "€1,000,000", "the site director", "England"),
    "corvin-catering.docx": ("Corvin Catering BV", "canteen meals", "1 September 2030", "12 months", "€8,200", "14 days", "60 days", "€500,000", "the office manager", "the Netherlands"),
    "dunmore-logistics.docx": ("Dunmore Logistics GmbH", "parcel collection", "3 January 2031", "18 months", "€2,750", "21 days", "one month", "€150,000", "the warehouse lead", "Germany"),
}  # fmt: skip
CONTRACT = """# Services agreement
This agreement is made between Fernbrook Instruments (the Client) and {0} (the Supplier).
## 1. Services
The Supplier shall provide {1} at the Client's premises on Weir Lane, with reasonable skill and care, and using staff who are suitably trained. The Supplier shall keep to the Client's rules on safety and security whenever its staff are on the premises, and shall not subcontract any part of the services without the Client's written consent.
## 2. Term
This agreement starts on {2} and runs for {3}. It does not renew unless both parties agree in writing.
## 3. Fees
The Client shall pay a monthly fee of {4}, excluding VAT. Invoices are payable within {5} of receipt. Late payments bear interest at 4% a year. The fee covers all labour, materials and travel, and may not be raised during the term.
## 4. Confidentiality
Each party shall keep secret all information of the other that is marked as confidential or is confidential by its nature, and shall use it only to perform this agreement. This does not apply to information that is already public, or that a court orders to be disclosed. Each party shall return or destroy such information when the other asks.
## 5. Termination
Either party may end this agreement by giving {6} of written notice. Either party may end it at once if the other commits a serious breach and fails to remedy it when asked, or becomes insolvent. Ending the agreement does not affect any right that has already arisen.
## 6. Liability
The Supplier's total liability under this agreement is limited to {7}. Nothing in this agreement limits liability for death or personal injury caused by negligence, or for fraud. Neither party is liable for a delay that is caused by events beyond its reasonable control.
## 7. Notices
Notices to the Client must be in writing, and addressed to {8}. A notice that is sent by post is taken to arrive on the second working day after posting.
## 8. Governing law
This agreement is governed by the law of {9}."""

INVOICES = {
    "norvale-metals-20417.pdf": ("Norvale Metals", "NM-20417", "3 March 2031", "2 April 2031", [("Aluminium sheet", 40, 31.5), ("Brass rod", 25, 12.0)]),
    "norvale-metals-20562.pdf": ("Norvale Metals", "NM-20562", "9 April 2031", "9 May 2031", [("Steel tube", 60, 18.25), ("Copper wire", 10, 44.0)]),
    "quarry-optics-8841.pdf": ("Quarry Optics", "QO-8841", "21 March 2031", "20 May 2031", [("Achromatic lens", 120, 27.0), ("Prism", 30, 58.5), ("Lens cloth", 200, 0.4)]),
}  # fmt: skip

LEAVE: Parts = [
    "# Leave policy",
    "## Annual leave",
    "Leave is requested in the staff portal, and approved by your line manager. Up to five unused days may be carried over, and must be taken by 31 March.",
    [
        ["Years of service", "Days of annual leave", "Weeks of full sick pay"],
        ["Under 2 years", "25", "4"],
        ["2 to 5 years", "27", "10"],
        ["Over 5 years", "30", "20"],
    ],
    "## Sickness",
    "If you are ill, phone your line manager before 9:30. A doctor's note is needed from the fourth day of absence.",
    "## Family leave",
    "Birth parents receive 26 weeks of leave on full pay. Their partners receive six weeks. Bereavement leave is up to ten days for a close relative.",
]
REMOTE_WORK: Parts = [
    "# Remote work policy",
    "## Who may work remotely",
    "Staff who have passed probation may work from home for up to three days a week. Laboratory and warehouse staff are not eligible. Everyone must be reachable during the core hours of 10:00 to 15:00.",
    "## Working abroad",
    "Working from another country is limited to 20 days a year, and must be approved by Human Resources.",
    "## Equipment",
    "The company pays a one-off allowance of €350 for a desk and chair. It lends each remote worker the following.",
    [
        ["Item", "Model", "Replaced after"],
        ["Monitor", "Vista 27", "6 years"],
        ["Headset", "Clearline H4", "2 years"],
        ["Docking station", "Portway Duo", "5 years"],
    ],
]
ROOMS = [
    ["Room", "Floor", "Seats", "Phone extension"],
    ["Kepler", "Ground", 12, 4101],
    ["Herschel", "First", 6, 4215],
    ["Leavitt", "First", 20, 4230],
    ["Galileo", "Second", 4, None],
]


def contract(*terms: str) -> Parts:
    return [*CONTRACT.format(*terms).splitlines()]


def invoice(seller: str, number: str, date: str, due: str, items: list[Any]) -> Parts:
    net = sum(count * price for _, count, price in items)
    return [
        f"# {seller}",
        [["Invoice number", number], ["Invoice date", date], ["Due date", due], ["Bill to", "Fernbrook Instruments"]],
        "## Goods supplied",
        [
            ["Description", "Quantity", "Unit price", "Amount"],
            *([what, str(n), f"€{price:,.2f}", f"€{n * price:,.2f}"] for what, n, price in items),
            ["Subtotal", "", "", f"€{net:,.2f}"],
            ["VAT", "", "", f"€{net * 0.2:,.2f}"],
            ["Total due", "", "", f"€{net * 1.2:,.2f}"],
        ],
        "Please quote the invoice number with your payment.",
    ]  # fmt: skip


def write_pdf(path: Path, parts: Parts, reference: str) -> None:
    def margins(canvas: Any, _: Any) -> None:
        canvas.setFont("Helvetica", 8)
        canvas.drawString(78, 800, reference)
        canvas.drawString(270, 40, f"Page {canvas.getPageNumber()}")

    styles, flow = getSampleStyleSheet(), []
    styles["BodyText"].fontSize, styles["BodyText"].leading = 12, 17
    for part in parts:
        if isinstance(part, list):
            flow += [Spacer(0, 8), Table(part, colWidths=110, hAlign="LEFT"), Spacer(0, 8)]
        else:
            level, text = part.count("#"), part.lstrip("# ")
            flow.append(Paragraph(text, styles[f"Heading{level}" if level else "BodyText"]))
    SimpleDocTemplate(str(path), invariant=True).build(flow, margins, margins)


def write_word(path: Path, parts: Parts, reference: str) -> None:
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = reference
    for part in parts:
        if isinstance(part, list):
            table = document.add_table(len(part), len(part[0]), "Table Grid")
            for row, texts in zip(table.rows, part, strict=True):
                for cell, text in zip(row.cells, texts, strict=True):
                    cell.text = text
        elif level := part.count("#"):
            document.add_heading(part.lstrip("# "), level)
        else:
            document.add_paragraph(part)
    document.save(str(path))


def write_documents(folder: Path) -> None:
    files = [
        *((f"contracts/{name}", contract(*terms), "Confidential") for name, terms in CONTRACTS.items()),
        *((f"invoices/{name}", invoice(*facts), "Invoice") for name, facts in INVOICES.items()),
        ("policies/leave-policy.docx", LEAVE, "Policy number HR-104"),
        ("policies/remote-work.pdf", REMOTE_WORK, "Policy number HR-221"),
    ]  # fmt: skip
    for name, parts, reference in files:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        (write_pdf if path.suffix == ".pdf" else write_word)(path, parts, reference)
    workbook = openpyxl.Workbook()
    workbook.active.title = "Meeting rooms"
    for row in ROOMS:
        workbook.active.append(row)
    (folder / "office").mkdir(exist_ok=True)
    workbook.save(folder / "office/rooms.xlsx")


if __name__ == "__main__":
    write_documents(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("documents"))
