"""Step through a DICOM file's elements (PS3.5 section 7) and keep those named in `tags`.

pydicom takes over half a second to load and list 200 slices, before any pixel is read; this
takes a tenth. pydicom is the reference in the tests.
"""

import math
import struct
from dataclasses import dataclass, field
from mmap import mmap

from voxbayes.errors import VoxbayesError
from voxbayes.io.dicom.tags import PIXELS, PRIVATE_GROUPS, VRS

Buffer = bytes | mmap
_UNDEFINED = 0xFFFF_FFFF
_ITEM, _ITEM_END, _SEQUENCE_END = 0xFFFE_E000, 0xFFFE_E00D, 0xFFFE_E0DD
_LONG = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())
_SHORT = frozenset(b"AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US".split())
_BINARY = {b"US": "H", b"SS": "h", b"UL": "I", b"SL": "i", b"FL": "f", b"FD": "d"}
_KEPT_GROUPS = frozenset((0x7FE0, *PRIVATE_GROUPS))
_LONGEST_COPIED = 2**16
_DEEPEST = 32
_STRUCTS = {o: (struct.Struct(o + "HH2sH"), struct.Struct(o + "I")) for o in "<>"}


@dataclass(slots=True)
class Dataset:
    """Attributes by tag. One that is missing or malformed reads as empty.

    Attributes:
        order: The byte order, as `struct` writes it.
        values: The value representation and bytes of each short attribute.
        sequences: The items of each sequence.
        spans: Where the value of each bulk or private attribute starts, and its length.
        fragments: The same for the offset table and the pieces of compressed pixel data.
    """

    order: str = "<"
    values: dict[int, tuple[bytes, bytes]] = field(default_factory=dict)
    sequences: dict[int, list["Dataset"]] = field(default_factory=dict)
    spans: dict[int, tuple[int, int]] = field(default_factory=dict)
    fragments: list[tuple[int, int]] = field(default_factory=list)

    def text(self, tag: int) -> str:
        return self.values[tag][1].decode("latin-1").strip(" \0") if tag in self.values else ""

    def numbers(self, tag: int, usual_vr: bytes = b"DS") -> tuple[float, ...]:
        if tag not in self.values:
            return ()
        vr, raw = self.values[tag]
        code = _BINARY.get(VRS.get(tag, usual_vr) if vr == b"UN" else vr)
        if code:
            values = struct.unpack_from(
                f"{self.order}{len(raw) // struct.calcsize(code)}{code}", raw
            )
        else:
            try:  # some writers use their locale's decimal comma
                values = tuple(map(float, raw.rstrip(b"\0").replace(b",", b".").split(b"\\")))
            except ValueError:
                return ()
        return values if math.isfinite(sum(values)) else ()

    def number(self, *tags: int, default: float = 0) -> float:
        """The first value of the first of these attributes that has one."""
        for tag in tags:
            if tag in self.values and (values := self.numbers(tag)):
                return values[0]
        return default

    def items(self, tag: int) -> list["Dataset"]:
        return self.sequences.get(tag, [])

    def private(self, group: int, creator: str, element: int) -> int:
        """The tag of an element in the block that `creator` owns; 0 if it owns none."""
        for tag in self.values:
            if 0x10 <= tag - (group << 16) <= 0xFF and self.text(tag) == creator:
                return group << 16 | (tag & 0xFF) << 8 | element
        return 0


def parse(data: Buffer, at: int, end: int, into: Dataset, *, only_meta: bool = False) -> int:
    """Fill `into` from `data[at:end]`, as far as can be done, and return where it stopped."""
    try:
        return _elements(data, at, end, into, 0, only_meta)
    except struct.error:
        raise _cut_off() from None


def _elements(
    data: Buffer, at: int, end: int, into: Dataset, depth: int, meta: bool = False
) -> int:
    header, long = (packer.unpack_from for packer in _STRUCTS[into.order])
    # The stated syntax is often wrong, and never holds inside a sequence of unknown type.
    explicit = data[at + 4 : at + 6] in _SHORT or data[at + 4 : at + 6] in _LONG
    values, size = into.values, len(data)
    while at < end:
        group, element, vr, length = header(data, at)
        if meta and group != 2:
            break
        tag = group << 16 | element
        if explicit and vr in _SHORT:
            at += 8
        elif explicit and vr in _LONG:
            (length,), at = long(data, at + 8), at + 12
        else:
            (length,), at, vr = long(data, at + 4), at + 8, b"UN"
            if tag == _ITEM_END and depth:
                break
            if not tag and not length and not any(data[at : at + 8]):
                raise VoxbayesError("it is cut off or corrupt: its header runs into zeros")
        if length == _UNDEFINED:
            if tag == PIXELS:
                at = _fragments(data, at, into)
            else:
                at = _sequence(data, at, None, into, tag, depth)
        elif at + length > size:
            raise _cut_off()
        else:
            if tag in VRS or group in _KEPT_GROUPS:
                if VRS.get(tag, vr) == b"SQ":
                    _sequence(data, at, at + length, into, tag, depth)
                elif group != 0x7FE0 and length <= _LONGEST_COPIED:
                    values[tag] = (vr, data[at : at + length])
                if group >= 0x7FE0:
                    into.spans[tag] = (at, length)
                    values.setdefault(tag, (vr, b""))
            at += length
        if tag == PIXELS and not depth and data[at : at + 2] not in (b"\xe1\x7f", b"\x7f\xe1"):
            break  # what follows is padding, often of no valid form, unless it is GE's volume
    return at


def _sequence(data: Buffer, at: int, end: int | None, into: Dataset, tag: int, depth: int) -> int:
    if depth > _DEEPEST:
        raise VoxbayesError("it is corrupt: its sequences are nested without end")
    items = []
    while end is None or at < end:
        marker, length = _marker(data, at, into.order)
        at += 8
        if marker == _SEQUENCE_END:
            break
        if marker != _ITEM:
            raise VoxbayesError("it is corrupt: a sequence in its header is malformed")
        items.append(item := Dataset(into.order))
        if length == _UNDEFINED:
            at = _elements(data, at, len(data), item, depth + 1)
        else:
            _elements(data, at, at + length, item, depth + 1)
            at += length
    if tag in VRS or tag >> 16 in _KEPT_GROUPS:
        into.sequences[tag] = items
    return at


def _fragments(data: Buffer, at: int, into: Dataset) -> int:
    fragments = []
    while at != len(data):
        marker, length = _marker(data, at, into.order)
        at += 8
        if marker == _SEQUENCE_END:
            break
        if marker != _ITEM or at + length > len(data):
            raise _cut_off()
        fragments.append((at, length))
        at += length
    into.fragments = fragments
    return at


def _marker(data: Buffer, at: int, order: str) -> tuple[int, int]:
    group, element, length = struct.unpack_from(order + "HHI", data, at)
    return group << 16 | element, length


def _cut_off() -> VoxbayesError:
    return VoxbayesError("it is cut off or corrupt: an element runs past the end of the file")
