"""From a log's bytes to its plain lines, whatever the encoding."""

import codecs

from exporter.analysis.logs.wrappers import Unwrapper

BLOCK_BYTES = 1 << 18
_SNIFF_BYTES = 64
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _encoding(head: bytes) -> str:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # A log is mostly ASCII, so in UTF-16 every other byte is zero.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if abs(even - odd) > len(head) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8-sig"


class LogText:
    """Bytes in, cut anywhere; whole lines out."""

    def __init__(self) -> None:
        self._head = b""
        self._decoder: codecs.IncrementalDecoder | None = None
        self._unwrapper = Unwrapper()

    @property
    def dropped_lines(self) -> int:
        return self._unwrapper.dropped_lines

    def feed(self, data: bytes, *, final: bool = False) -> str:
        if self._decoder is None:
            data = self._head = self._head + data
            if len(data) < _SNIFF_BYTES and not final:
                return ""
            self._decoder = codecs.getincrementaldecoder(_encoding(data[:1024]))("replace")
            self._head = b""
        text = self._decoder.decode(data, final)
        if "\0" in text:  # a hole, left by truncation under a writer that does not append
            text = text.replace("\0", "")
        return self._unwrapper.feed(text, final=final)
