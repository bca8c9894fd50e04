"""`vcm study NAME_OR_YAML`."""

import json
from pathlib import Path
from typing import Any

from vcm_lightning.cli.parsing import parser_for
from vcm_lightning.cli.process import import_for_good
from vcm_lightning.cli.study_help import study_help
from vcm_lightning.configs import find_config
from vcm_lightning.configs.command_line import prepared
from vcm_lightning.errors import VcmError
from vcm_lightning.studies.engine.options import StudyOptions
from vcm_lightning.studies.registry import STUDIES, create_study
from vcm_lightning.system.files import is_file
from vcm_lightning.system.yaml_file import read_yaml


def study(options: list[str]) -> None:
    if {"-h", "--help"} & {*options}:
        print(study_help())
        return
    parser = parser_for("study")
    parser.add_argument("--config", action="config", help="A YAML file of these options.")
    parser.add_class_arguments(StudyOptions)
    options = prepared(options, lambda path: _inline(read_yaml(path), path))
    if options and not options[0].startswith("-"):
        options = [*_named(options[0]), *options[1:]]
    # A bare flag, as users type it; jsonargparse wants a value for a bool.
    options = [
        f"{word}=true"
        if word in ("--dry_run", "--fidelity") and following.startswith("--")
        else word
        for word, following in zip(options, [*options[1:], "--"], strict=False)
    ]
    values = parser.parse_args(options).as_dict()
    values.pop("config", None)
    chosen = StudyOptions(**values)
    create_study(chosen)  # Bad options are refused before the slow imports.
    runner = import_for_good("vcm_lightning.studies.engine.runner")
    import_for_good("vcm_lightning.studies.engine.preparation").identify_model(chosen)
    runner.run_study(create_study(chosen))


def _named(name: str) -> list[str]:
    """The options that a study's name or its YAML file stands for."""
    if name in STUDIES:
        return ["--study", name]
    path = find_config(name)
    if not is_file(path):
        raise VcmError(f"{name}: neither a YAML file nor one of {', '.join(STUDIES)}")
    content = read_yaml(path)
    if not isinstance(content, dict) or not content.get("study"):
        raise VcmError(f"{path}: needs a line such as `study: finetune`")
    return ["--config", _inline(content, path)]


def _inline(content: Any, path: Path) -> str:
    """Given the path, jsonargparse would read it in the locale's encoding, and without limits."""
    if not isinstance(content, dict):
        raise VcmError(f"{path}: needs lines such as `network: cnn3`")
    try:
        return json.dumps(content, ensure_ascii=False)
    except TypeError as error:
        raise VcmError(f"{path}: holds a value that no option takes ({error})") from error
