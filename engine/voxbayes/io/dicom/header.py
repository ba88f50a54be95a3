"""A pydicom dataset in which an attribute that is missing or malformed reads as empty."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from pydicom import Dataset, Sequence
from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.multival import MultiValue
from pydicom.tag import Tag
from pydicom.values import convert_value

Key = str | int
"""A keyword of the DICOM dictionary, or a tag."""


@dataclass(frozen=True)
class Header:
    """`elements` holds each element by tag, as it was read, with the dataset that it is from."""

    elements: dict[int, tuple[Any, Dataset]]

    @classmethod
    def of(cls, *datasets: Dataset) -> "Header":
        return cls({int(tag): (e, dataset) for dataset in datasets for tag, e in dataset.items()})

    def __or__(self, overlay: "Header") -> "Header":
        return Header(self.elements | overlay.elements)

    def element(self, key: Key) -> Any:
        """pydicom's raw element, which says where its value lies in the file; None if absent."""
        return self.elements.get(_tag(key), (None,))[0]

    def value(self, key: Key) -> Any:
        """pydicom's value, with text in the file's character set; None if absent."""
        found = self.elements.get(_tag(key))
        return found and found[1][found[0].tag].value

    def text(self, key: Key) -> str:
        return "\\".join(map(str, self._values(key, "LO"))).strip(" \0")

    def numbers(self, key: Key, private_vr: str = "DS") -> tuple[float, ...]:
        try:
            numbers = tuple(map(_number, self._values(key, private_vr)))
        except (TypeError, ValueError):
            return ()
        return numbers if math.isfinite(sum(numbers)) else ()

    def number(self, *keys: Key, default: float = 0) -> float:
        """The first value of the first of these attributes that has one."""
        for key in keys:
            if _tag(key) in self.elements and (numbers := self.numbers(key)):
                return numbers[0]
        return default

    def items(self, key: Key) -> list["Header"]:
        value = self.value(key)
        return list(map(Header.of, value)) if isinstance(value, Sequence) else []

    def private(self, group: int, creator: str, element: int) -> int:
        """The tag of an element in the block that `creator` owns; 0 if it owns none."""
        for tag in sorted(self.elements.keys() & _creator_tags(group)):
            if self.text(tag) == creator:
                return group << 16 | (tag & 0xFF) << 8 | element
        return 0

    def _values(self, key: Key, private_vr: str) -> tuple[Any, ...]:
        element = self.element(key)
        if not isinstance(element, RawDataElement):
            return () if element is None else _listed(element.value)
        return _converted(
            _tag(key), element.VR, element.value, element.is_little_endian, private_vr
        )


@lru_cache(maxsize=8192)
def _converted(
    tag: int, vr: str | None, data: bytes | None, little: bool, private_vr: str
) -> tuple[Any, ...]:
    """Cached, since the slices of a series repeat nearly all of their values."""
    if vr is None or vr == "UN":
        vr = dictionary_VR(tag) if dictionary_has_tag(tag) else private_vr
    try:
        element = RawDataElement(Tag(tag), vr, len(data or b""), data, 0, False, little)
        return _listed(convert_value(vr, element))
    except Exception:
        return ()


def _listed(value: Any) -> tuple[Any, ...]:
    return (
        () if value is None else tuple(value) if isinstance(value, list | MultiValue) else (value,)
    )


def _number(value: Any) -> float:
    """Some writers use their locale's decimal comma."""
    return float(value.replace(",", ".") if isinstance(value, str) else value)


@cache
def _tag(key: Key) -> int:
    return int(Tag(key))


@cache
def _creator_tags(group: int) -> set[int]:
    return set(range(group << 16 | 0x10, group << 16 | 0x100))
