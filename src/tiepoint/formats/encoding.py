"""From an image to the bytes of a PNG, JPEG, WebP, BMP or PNM file."""

import io
import struct
import zlib
from typing import Any, NamedTuple

import numpy as np

from tiepoint.core.errors import TiepointError
from tiepoint.core.image import Image
from tiepoint.formats.access import PathLike, quoted, suffix_of
from tiepoint.formats.authorship import BLANK_SEAL, sealed

_JPEG_QUALITY = 95
_AFTER_PNG_HEADER = 33  # bytes
_XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:CreatorTool="%s"/>'
    b"</rdf:RDF></x:xmpmeta>"
)


class _Format(NamedTuple):
    """The types, the (bands, alpha) pairs and the longest side that a format holds."""

    name: str
    types: tuple[str, ...]
    channels: tuple[tuple[int, bool], ...]
    longest: int = 2**31 - 1


_OPAQUE = (1, False), (3, False)
_JPEG, _PNM = _Format("JPEG", ("uint8",), _OPAQUE, 65500), _Format("PNM", ("uint8", "uint16"), _OPAQUE)
_FORMATS = {
    ".png": _Format("PNG", ("uint8", "uint16"), (*_OPAQUE, (1, True), (3, True)), 1_000_000),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".webp": _Format("WebP", ("uint8",), ((3, False), (3, True)), 16383),
    ".bmp": _Format("BMP", ("uint8",), _OPAQUE),
    ".pgm": _PNM._replace(name="PGM", channels=_OPAQUE[:1]),
    ".ppm": _PNM._replace(name="PPM", channels=_OPAQUE[1:]),
    ".pnm": _PNM,
}
ENCODED_SUFFIXES = tuple(_FORMATS)


def check_holds(image: Image, path: PathLike) -> None:
    """Refuses a format that would lose an image's type or channels, and names one that would not."""
    if lost := _lost(image, form := _FORMATS[suffix_of(path)]):
        better = ".tif" if _lost(image, _FORMATS[".png"]) else ".png or .tif"
        raise TiepointError(f"cannot write {quoted(path)}: {form.name} cannot hold {lost}; use {better}")


def encode(image: Image, suffix: str, exif: bytes = b"") -> bytes:
    """A sealed file of a format that holds the image. Only JPEG loses anything; BMP and PNM hold no EXIF."""
    import imagecodecs
    import PIL.Image

    name, pixels = _FORMATS[suffix].name, image.pixels
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
    profile = fitting_profile(image)
    if name == "PNG":
        # On photographs, run lengths compress as well as zlib's search does, in a fraction of the time.
        png = imagecodecs.PNG
        data = imagecodecs.png_encode(pixels, level=1, strategy=png.STRATEGY.RLE, filter=png.FILTER.PAETH)
        data = _with_chunk(data, b"eXIf" + exif.removeprefix(b"Exif\0\0")) if exif else data
        data = _with_chunk(data, b"iCCPICC profile\0\0" + zlib.compress(profile)) if profile else data
        return sealed_png(data)
    if name in ("PGM", "PPM", "PNM"):
        (width, height), top = image.size, np.iinfo(pixels.dtype).max
        header = f"P{6 if pixels.ndim == 3 else 5}\n# {BLANK_SEAL.decode()}\n{width} {height}\n{top}\n"
        return sealed(header.encode() + pixels.astype(pixels.dtype.newbyteorder(">")).tobytes())
    options: dict[str, dict[str, Any]] = {
        "JPEG": {"quality": _JPEG_QUALITY, "subsampling": "4:4:4", "comment": BLANK_SEAL},
        "WebP": {"lossless": True, "exact": True, "method": 0, "xmp": _XMP % BLANK_SEAL},
    }
    stream = io.BytesIO()
    PIL.Image.fromarray(pixels).save(stream, name, icc_profile=profile, exif=exif, **options.get(name, {}))
    if name == "BMP":  # it has no metadata, but readers stop after the pixels
        size = stream.tell() + stream.write(BLANK_SEAL)
        stream.getbuffer()[2:6] = size.to_bytes(4, "little")
    return sealed(stream.getvalue())


def sealed_png(png: bytes) -> bytes:
    """A PNG file with a seal as the text "Software"."""
    blank, start = b"tEXtSoftware\0" + BLANK_SEAL, _AFTER_PNG_HEADER + 4
    return _with_chunk(png, sealed(_with_chunk(png, blank))[start : start + len(blank)])


def fitting_profile(image: Image) -> bytes | None:
    """The image's ICC profile, if it is one for these bands."""
    space = b"RGB " if image.bands >= 3 else b"GRAY"
    return image.profile if image.profile and image.profile[16:20] == space else None


def _lost(image: Image, form: _Format) -> str:
    if image.pixels.dtype.name not in form.types:
        return f"{image.pixels.dtype.name} pixels"
    if (image.bands, image.alpha) not in form.channels:
        if (image.bands, False) in form.channels:
            return "transparency"
        return "grey" if image.bands == 1 else f"{image.bands} bands"
    return f"a side of more than {form.longest:,} pixels" if max(image.size) > form.longest else ""


def _with_chunk(png: bytes, chunk: bytes) -> bytes:
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return png[:_AFTER_PNG_HEADER] + framed + png[_AFTER_PNG_HEADER:]
