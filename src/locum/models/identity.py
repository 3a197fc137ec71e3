"""The code that a model consists of."""

import mmap
import re
from pathlib import Path
from typing import Any

from locum._support.reuse.checksums import checksum
from locum._support.reuse.code import FILE, Code, Definition, code_of, is_ours, is_users_source
from locum._support.reuse.rule import changed_code
from locum.errors import LocumError, listed
from locum.models.user.loading import source_of
from locum.models.user.stored import Stored

# In ONNX's protocol buffer, the entry of a tensor's `external_data` whose key is "location", up to its value.
_EXTERNAL_DATA = re.compile(rb"\x0a\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x7f])")


def model_code(model_class: type, settings: Any = None) -> Code:
    """The digests of a model's class and all that it uses. For an ONNX or Keras model, its files count too.

    So do the files that the `settings` of a user's model name.
    """
    source = source_of(model_class)
    bases: list[Any] = [base for base in model_class.__mro__ if is_ours(base)]
    bases += [part for base in bases for part in vars(base).get("parts", ())]  # which it imports by name
    if issubclass(model_class, Stored):
        files = [model_class.path, *_external_weights(model_class.path)]
        return code_of(*bases) | {f"{FILE}{file}": checksum([file]) for file in files}
    path, _, name = source.rpartition(":")
    return code_of(Definition(Path(path), name) if source else model_class, *bases, settings=settings)


def _external_weights(path: Path) -> list[Path]:
    if path.suffix.lower() != ".onnx" or not path.stat().st_size:
        return []
    names = set()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for found in _EXTERNAL_DATA.finditer(content):
            length = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(found[1]))
            names.add(content[found.end() : found.end() + length].decode(errors="replace"))
    return [path.parent / name for name in sorted(names) if (path.parent / name).is_file()]


def check_unedited(record: Path, saved: Code, model_class: type) -> None:
    """Refuse weights whose user's code was edited since training. Changes to locum and to libraries are allowed."""
    before, now = (
        {name: code[name] for name in code if is_users_source(name)} for code in (saved, model_code(model_class))
    )
    if before and now and (edited := changed_code(before, now)):
        raise LocumError(
            f"The model in {record.parent} was trained with other code: {listed(edited, 3)} changed since. "
            "Restore that, or train again with --replace. "
            f'If you are sure that the weights still fit, delete "made_by" from {record.name}.'
        )
