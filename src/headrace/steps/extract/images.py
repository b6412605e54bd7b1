"""Text in images, by OCR."""

import os
from functools import cache
from io import BytesIO
from typing import TYPE_CHECKING, Any

from headrace.model import HeadraceError, Skip
from headrace.steps.extract.reading import EXPANDS_TOO_FAR, NEEDS_OCR, File, Reading

if TYPE_CHECKING:
    from PIL.Image import Image

_SHORTEST_SIDE = 8  # pixels; rules and spacers hold no text, and upset the engine's resizing


def read(file: File) -> Reading:
    if not file.settings.ocr:
        raise Skip(NEEDS_OCR)
    from PIL import Image, ImageOps, ImageSequence

    try:
        image = Image.open(BytesIO(file.data))
    except Image.DecompressionBombError:
        raise Skip(EXPANDS_TOO_FAR) from None
    # The frames of a TIFF are pages; those of other formats are an animation.
    pages = ImageSequence.Iterator(image) if file.type == "image/tiff" else [image]
    return Reading(file.type, "\f".join(recognise(ImageOps.exif_transpose(p)) for p in pages))


def recognise(image: "Image") -> str:
    from PIL import Image

    from headrace.engine.process.worker import renew_time_limit

    renew_time_limit()  # a page takes seconds, so no limit would suit every length of scan
    if min(image.size) < _SHORTEST_SIDE:
        return ""
    paper = Image.new("RGBA", image.size, "white")  # what is transparent would turn black
    paper.alpha_composite(image.convert("RGBA"))
    try:
        return "\n".join(getattr(_engine()(paper.convert("RGB")), "txts", None) or ())
    except MemoryError:
        raise
    except Exception as error:  # the image was read, so the fault is not the file's
        raise HeadraceError(f"OCR failed: {error}") from error


@cache
def _engine() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from rapidocr import RapidOCR

    return RapidOCR(
        params={
            "Global.log_level": "critical",
            # Each core has a worker of its own.
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
            "EngineConfig.onnxruntime.inter_op_num_threads": 1,
        }
    )
