"""Plain text, and formats such as CSV and Markdown that read well as they are."""

import re

from headrace.model import Skip
from headrace.steps.extract.charsets import decode
from headrace.steps.extract.reading import UNSUPPORTED, File, Reading

_SAMPLE = 512
_PRINTABLE = b"\a\b\t\n\v\f\r\x1a\x1b" + bytes(range(0x20, 0x100))
_BYTE_ORDER_MARKS = (b"\xff\xfe", b"\xfe\xff")
_MOST_CONTROLS = 0.03  # a tenth of random bytes are control codes


def read(file: File) -> Reading:
    sample = file.data[:_SAMPLE]
    if (controls := sample.translate(None, _PRINTABLE)) and _is_binary(sample, controls):
        raise Skip(UNSUPPORTED)
    reading = Reading(file.type, decode(file.data, file.settings.western, file.charset))
    if file.type == "text/markdown" and (first := re.match(r"\s*# (.+)", reading.text)):
        reading.describe(first[1])
    return reading


def _is_binary(sample: bytes, controls: bytes) -> bool:
    if b"\0" * 8 in sample:
        return True
    if sample.startswith(_BYTE_ORDER_MARKS):
        return False
    return len(controls) - controls.count(0) > max(1, _MOST_CONTROLS * len(sample))
