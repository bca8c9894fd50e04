"""A user's YAML file, within limits that keep a few lines from taking gigabytes."""

from pathlib import Path
from typing import Any

import yaml

from vcm_lightning.errors import VcmError
from vcm_lightning.system.files import read_text

MOST_MEGABYTES = 1
MOST_VALUES = 50_000
DEEPEST = 32


def read_yaml(path: Path, as_text: tuple[str, ...] = ("classes", "names")) -> Any:
    """Dates and the entries of the lists `as_text` stay text, as they can only be names."""
    text = read_text(path, MOST_MEGABYTES)
    try:
        return yaml.load(text, type("Loader", (_Loader,), {"as_text": as_text}))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        reason = ", ".join(filter(None, (error.context, error.problem)))
        raise VcmError(f"{path}{line}: not valid YAML ({reason})") from error
    except VcmError as error:
        raise VcmError(f"{path}: {error}") from None
    # PyYAML lets the others out for a value that does not fit its type, such as `!!int x`.
    except (yaml.YAMLError, ValueError, LookupError, OverflowError) as error:
        raise VcmError(f"{path}: not valid YAML ({' '.join(str(error).split())})") from error


class _Loader(yaml.SafeLoader):
    """Counts as it reads. An alias counts as all that it stands for."""

    as_text: tuple[str, ...]
    depth = values = characters = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        alias = self.check_event(yaml.AliasEvent)
        self._check_depth(self.depth)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        if getattr(index, "value", None) in self.as_text and isinstance(node, yaml.CollectionNode):
            for entry in node.value:
                if isinstance(
                    name := entry[1] if isinstance(entry, tuple) else entry, yaml.ScalarNode
                ):
                    name.tag = self.DEFAULT_SCALAR_TAG
        if alias:
            self._count_all(node, self.depth)
        else:
            self._count(node)
            _refuse_repeated_keys(node)
        return node

    def _count_all(self, node: Any, depth: int) -> None:
        if node.end_mark is None:
            raise VcmError("an alias stands inside its own anchor")
        self._check_depth(depth)
        self._count(node)
        for entry in () if isinstance(node, yaml.ScalarNode) else node.value:
            for child in entry if isinstance(entry, tuple) else [entry]:
                self._count_all(child, depth + 1)

    def _count(self, node: Any) -> None:
        self.values += 1
        self.characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        if self.values > MOST_VALUES or self.characters > MOST_MEGABYTES * 10**6:
            raise VcmError(
                f"above the limit of {MOST_VALUES:,} values or {MOST_MEGABYTES} MB, "
                "with its aliases written out"
            )

    def _check_depth(self, depth: int) -> None:
        if depth > DEEPEST:
            raise VcmError(f"nested deeper than the limit of {DEEPEST} levels")


def _as_text(loader: _Loader, node: Any) -> str:
    return str(loader.construct_scalar(node))


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _as_text)


def _refuse_repeated_keys(node: Any) -> None:
    """PyYAML would keep the last without a word."""
    seen = set()
    for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
        if not isinstance(key, yaml.ScalarNode) or key.tag.endswith(":merge"):
            continue
        if key.value in seen:
            raise VcmError(f"line {key.start_mark.line + 1} sets {key.value!r:.40} a second time")
        seen.add(key.value)
