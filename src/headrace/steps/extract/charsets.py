"""Bytes to text."""

from functools import cache, lru_cache

from turbohtml.detect import Detection, detect


def decode(data: bytes, western: bool, declared: str | None = None) -> str:
    """The text, in the charset that its format declares or else in the one that it seems to be."""
    codec = (declared and _codec(declared)) or detect(data, _detection(western)).codec or "utf-8"
    # No output can hold NUL, and without it Latin text in UTF-16 or UTF-32 reads well unmarked.
    text = data.decode(codec, "replace").replace("\0", "").removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def code_page(number: int) -> str:
    """The name of a Windows code page. An unknown one is taken for Western European."""
    return _codec(_CODE_PAGES.get(number, f"cp{number}")) or "cp1252"


_CODE_PAGES = {
    1200: "utf-16-le",
    10000: "mac-roman",
    20866: "koi8-r",
    50220: "iso-2022-jp",
    51932: "euc-jp",
    54936: "gb18030",
    65001: "utf-8",
    **{28590 + part: f"iso-8859-{part}" for part in range(1, 16)},
}


@cache
def _detection(western: bool) -> Detection:
    # The library leans towards the code page of the country that a web page came from.
    return Detection(tld="fr" if western else None)


@lru_cache(maxsize=256)
def _codec(label: str) -> str | None:
    """The codec for a label, as browsers understand it: they read Latin-1 as Windows-1252."""
    for name in (f"whatwg-{label}", label):
        try:
            b"a".decode(name, "replace")
        except (LookupError, ValueError):
            continue
        return name
    return None
