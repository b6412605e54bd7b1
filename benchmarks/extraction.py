"""The CPU time of the `extract` step beside Apache Tika's, on the same files.

    python -m venv /tmp/tika && /tmp/tika/bin/pip install iscc-tika
    python benchmarks/extraction.py FOLDER --tika /tmp/tika/bin/python

Each side runs in a new process, without OCR, and reads the folder twice. The first pass includes
loading the parsers; the second is what a long sync sees. If the folder has an expected.json,
shaped {"file": {"contains": ["phrase"]}}, only those files are read and the phrases are counted.
"""

import argparse
import compileall
import json
import mimetypes
import subprocess
import sys
import time
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

Reader = Callable[[Path], str]


def headrace() -> Reader:
    from headrace.model import Document
    from headrace.steps.extract import Extract

    extract = Extract()

    def read(path: Path) -> str:
        hint = mimetypes.guess_type(path)[0] or ""
        result: Any = extract(Document(path.name, content=path.read_bytes(), type=hint))
        return "\n".join(doc.text for doc in (result if isinstance(result, list) else [result]))

    return read


def tika() -> Reader:
    from iscc_tika import Extractor, OfficeParserConfig, PdfOcrStrategy, PdfParserConfig

    extractor = (
        Extractor()
        .set_extract_string_max_length(2**31 - 1)
        .set_pdf_config(PdfParserConfig().set_ocr_strategy(PdfOcrStrategy.NO_OCR))
        .set_office_config(OfficeParserConfig().set_include_headers_and_footers(True))
    )
    return lambda path: extractor.extract_file_to_string(str(path))[0]


SIDES = {"headrace": headrace, "tika": tika}


def expected_phrases(folder: Path) -> dict[Path, list[str]]:
    listing = folder / "expected.json"
    if not listing.exists():
        return {path: [] for path in sorted(folder.rglob("*")) if path.is_file()}
    return {folder / name: e["contains"] for name, e in json.loads(listing.read_bytes()).items()}


def normal(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def text_or_nothing(read: Reader, path: Path) -> str:
    try:
        return read(path)
    except Exception:
        return ""


def measure(side: str, folder: Path) -> dict[str, float]:
    phrases = expected_phrases(folder)
    mimetypes.init()
    start = time.process_time()
    read = SIDES[side]()
    seconds = []
    for _ in range(2):
        texts = {path: text_or_nothing(read, path) for path in phrases}
        seconds.append(time.process_time() - start)
        start = time.process_time()
    texts = {path: normal(text) for path, text in texts.items()}
    return {
        "first": seconds[0],
        "second": seconds[1],
        "files": sum(map(bool, texts.values())),
        "phrases": sum(normal(p) in texts[path] for path in phrases for p in phrases[path]),
    }


def run(python: str, side: str, folder: Path) -> dict[str, float]:
    command = [python, __file__, str(folder), "--side", side]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    result: dict[str, float] = json.loads(output.splitlines()[-1])  # Tika logs there too
    return result


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tika", default=sys.executable, help="a Python that has iscc-tika")
    parser.add_argument("--runs", type=int, default=3, help="the best of these is shown")
    parser.add_argument("--side", choices=SIDES, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        print("\n" + json.dumps(measure(args.side, args.folder)))
        return

    phrases = expected_phrases(args.folder)
    if not phrases:
        parser.error(f"{args.folder} holds no files")
    # An installed package has its bytecode already; a checkout may not.
    import headrace as package

    compileall.compile_dir(package.__path__[0], quiet=2)
    total = sum(map(len, phrases.values()))
    print(f"| | First pass, CPU s | Second | Files read of {len(phrases)} | Phrases of {total} |")
    print("|---|---|---|---|---|")
    best = {}
    for side, python in {"headrace": sys.executable, "tika": args.tika}.items():
        runs = [run(python, side, args.folder) for _ in range(args.runs)]
        best[side] = {name: min(each[name] for each in runs) for name in runs[0]}
        print(
            "| {} | {first:.3f} | {second:.3f} | {files} | {phrases} |".format(side, **best[side])
        )
    first, second = (best["tika"][name] / best["headrace"][name] for name in ("first", "second"))
    print(f"| ratio | {first:.1f}x | {second:.1f}x | | |")


if __name__ == "__main__":
    main()
