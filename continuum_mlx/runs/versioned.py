"""The JSON file that says what a folder is, and in which version of its format."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from continuum_mlx.errors import ContinuumError
from continuum_mlx.files import write_text

T = TypeVar("T")
Fields = dict[str, Any]


@dataclass(frozen=True)
class ConfigFile(Generic[T]):
    kind: str  # of the folder, for messages
    name: str
    build: Callable[..., T]  # takes the stored fields
    migrations: Sequence[Callable[[Fields], Fields]] = ()  # from version 1 to 2, and so on

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def text(self, config: Any) -> str:
        return json.dumps({"format_version": self.version} | asdict(config), indent=2) + "\n"

    def write(self, folder: Path, config: Any) -> None:
        write_text(folder / self.name, self.text(config))

    def read(self, folder: Path, content: bytes | None = None) -> T:
        """`content` stands in for a file that lies on another machine."""
        path = folder / self.name
        if content is None and not path.is_file():
            cause = f"it has no {self.name}" if folder.is_dir() else "there is no such folder"
            raise ContinuumError(f"{folder} is not a {self.kind}: {cause}")
        try:
            stored = json.loads(content or path.read_bytes(), object_hook=_lists_to_tuples)
            if (version := stored.pop("format_version")) <= self.version:
                for migrate in self.migrations[version - 1 :]:
                    stored = migrate(stored)
                return self.build(**stored)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise ContinuumError(
                f"{path} is damaged, or is not from a {self.kind}: {error!r}"
            ) from error
        raise ContinuumError(
            f"{folder} has {self.kind} format {version}, and this release reads up to "
            f"{self.version}: upgrade continuum-mlx"
        )


def _lists_to_tuples(fields: Fields) -> Fields:
    return {key: _tupled(value) for key, value in fields.items()}


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value
