"""Text as editors, shells and spreadsheets save it."""

from pathlib import Path

from oddclip.errors import UsageError
from oddclip.files.paths import bundled

# With more code pages to choose from, one accent in a French or Spanish file is often misread.
_ENCODINGS = (
    "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be "
    "cp1251 cp1252 gb18030 big5hkscs cp932 euc_jis_2004 cp949"
)


def guess_encoding(sample: bytes) -> str:
    """The codec that chardet finds for these bytes, which may end mid-character. It drops a byte order mark.

    ASCII is named as UTF-8, which may follow it, and so are bytes that are no text.
    """
    import chardet

    found = chardet.detect(
        sample, max_bytes=len(sample) + 1, compat_names=False, include_encodings=_ENCODINGS.split()
    )["encoding"]
    return "utf-8" if found is None or found == "ascii" else found


def decode(raw: bytes) -> str:
    """A text of a line or so, of which there can be millions. chardet sees only those that are not UTF-8."""
    try:
        return raw.decode().removeprefix("\ufeff")
    except UnicodeDecodeError:
        return raw.decode(guess_encoding(raw), "replace")


def read_text(path: Path, most_bytes: int = 64 << 20) -> str:
    """A whole file, with plain newlines."""
    try:
        with path.open("rb") as stream:
            raw = stream.read(most_bytes + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot read it ({error.strerror}); check the path") from error
    if len(raw) > most_bytes:
        raise UsageError(f"{path}: is larger than the limit of {most_bytes >> 20} MiB; split it")
    # What oddclip ships is UTF-8, and chardet takes a tenth of a second to load.
    is_shipped = any(path.is_relative_to(bundled(name)) for name in ("cases", "fixtures"))
    text = raw.decode("utf-8-sig" if is_shipped else guess_encoding(raw), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
