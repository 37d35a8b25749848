"""Model-written invoices, with a sheet that gives their values in other forms than they do."""

import csv
import datetime
import random

FIELDS = {
    "Reference": ("What is our reference?", "text"),
    "Supplier": ("Who sent this invoice?", "text"),
    "Goods": ("What was bought?", "list"),
    "Issued": ("When was it issued?", "date"),
    "Total": ("How much is owed?", "number"),
    "Terms": ("How long do we have to pay?", "duration"),
    "Retention": ("Does the seller keep ownership of the goods?", "yes/no"),
}
_STARTS = ["Bram", "Tol", "Kest", "Ald", "Fen", "Wick", "Hol", "Mar", "Pell", "Dun", "Ost", "Rud"]
_ENDS = ["land", "ford", "ley", "wick", "more", "ton", "by", "field"]
_TRADES = ["Glass Ltd", "Timber plc", "Supplies", "Trading GmbH", "& Sons", "Works Inc."]
_GOODS = [
    *("oak planks", "copper pipes", "steel bolts", "roof tiles", "door hinges", "paint rollers"),
    *("glass panes", "cable ties", "floor mats", "work gloves", "sand bags", "brass taps"),
]
_DAYS = {7: "seven", 14: "fourteen", 30: "thirty", 45: "forty-five", 60: "sixty"}
_DATES = ["{0.day} {0:%B %Y}", "{0:%B} {0.day}, {0.year}", "{0:%Y-%m-%d}", "{0:%d-%b-%Y}"]
_RETENTION = [
    "The goods remain our property until they have been paid for in full.",
    "Ownership of the goods passes to the buyer only once the full price has been received.",
    "We keep ownership of all goods until this invoice is paid in full.",
]
_SMALL_PRINT = [
    "Damaged goods must be reported within {days} days of their arrival at your premises.",
    "Unopened goods may be returned within {days} days, at the cost of the buyer.",
    "Orders of more than ${sum:,}.00 are carried free of charge to any mainland address.",
    "Our price list of {date} replaces all the earlier ones that we have sent to you.",
    "The seller is not answerable for delays that are caused by weather or by strikes.",
    "Risk in the goods passes to the buyer when they are unloaded from our vehicle.",
    "A charge of ${sum:,}.00 is made for each pallet that is not handed back to the driver.",
    "Deliveries are made by {firm}, whose own conditions of carriage apply to them.",
    "Our office is closed on public holidays, and on the last Friday of each quarter.",
    "Quotations hold for {days} days, and may be withdrawn if our own costs rise.",
]


def write_invoices(folder, count, seed):
    """Write the invoices to a new folder, and their sheet beside it. Return the sheet's path."""
    folder.mkdir(parents=True)
    rng, sheet = random.Random(seed), folder.with_suffix(".csv")
    with sheet.open("w", encoding="utf-8", newline="") as file:
        (writer := csv.writer(file)).writerow(["file", *FIELDS])
        for number in range(count):
            text, values = _invoice(rng)
            (folder / f"{number}.txt").write_text(text, "utf-8")
            writer.writerow([f"{number}.txt", *values])
    return sheet


def _invoice(rng):
    def firm():
        return f"{rng.choice(_STARTS)}{rng.choice(_ENDS)} {rng.choice(_TRADES)}"

    def written(date):
        return rng.choice(_DATES).format(date)

    supplier, buyer, goods = firm(), firm(), rng.sample(_GOODS, rng.randint(1, 3))
    issued = datetime.date(2030, 1, 1) + datetime.timedelta(rng.randrange(700))
    ordered = written(issued - datetime.timedelta(rng.randint(3, 40)))
    net, reference = rng.randrange(100, 9000) * 1.05, f"PO-{rng.randrange(10_000, 99_999)}"
    days, retains = rng.choice([*_DAYS, None]), rng.random() < 0.5
    head = [
        rng.choice([f"{supplier}\n\nInvoice to {buyer}", f"Bill to: {buyer}\nFrom: {supplier}"]),
        f"Invoice no. IN-{rng.randrange(10_000, 99_999)}",
        rng.choice(["Your order {}, placed {}", "Customer's ref: {} of {}"]).format(
            reference, ordered
        ),
        f"{rng.choice(['Date:', 'Tax point:', 'Invoice date'])} {written(issued)}",
        "\n".join(f"{rng.randint(2, 90)} x {item}" for item in goods),
        f"Net ${net:,.2f}\nTax ${net * 0.2:,.2f}",
        f"{rng.choice(['Total', 'Amount payable', 'Balance'])} ${net * 1.2:,.2f}",
    ]
    small = [
        line.format(
            days=rng.choice([*_DAYS]), sum=rng.randrange(20, 2000), date=ordered, firm=firm()
        )
        for line in rng.sample(_SMALL_PRINT, 8)
    ]
    terms = rng.choice(["Please settle this account within {}.", "Payment falls due after {}."])
    small += [terms.format(f"{_DAYS[days]} ({days}) days")] if days else []
    small += [rng.choice(_RETENTION)] * retains
    rng.shuffle(small)
    values = [
        reference,
        supplier.upper(),
        "; ".join(goods),
        f"{issued:%d/%m/%Y}",
        round(net * 1.2, 2),
    ]
    return "\n\n".join([*head, *small]), [
        *values,
        days and f"{days} days",
        "Yes" if retains else "No",
    ]
