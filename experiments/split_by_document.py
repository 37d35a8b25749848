"""Split a SQuAD-format file by article into train.json, dev.json and test.json (70, 10 and 20%)."""

import argparse
import json
import random
from pathlib import Path

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    articles = json.loads(options.file.read_bytes())["data"]
    random.Random(0).shuffle(articles)
    dev, test = round(0.7 * len(articles)), round(0.8 * len(articles))
    options.out.mkdir(parents=True, exist_ok=True)
    for name, part in {
        "train": articles[:dev],
        "dev": articles[dev:test],
        "test": articles[test:],
    }.items():
        (options.out / f"{name}.json").write_text(json.dumps({"data": part}))
