"""`vcm study NAME_OR_YAML`."""

import json

import yaml

from vcm_lightning.cli.parsing import parser_for
from vcm_lightning.cli.process import import_for_good
from vcm_lightning.configs import find_config
from vcm_lightning.errors import VcmError
from vcm_lightning.files import read_text
from vcm_lightning.studies.options import PROCEDURES, StudyOptions


def study(options: list[str]) -> None:
    parser = parser_for("study")
    parser.usage = f"vcm study {{{','.join(PROCEDURES)}}}|YAML --data DIR --out DIR [OPTIONS]"
    parser.add_argument("--config", action="config", help="A YAML file of these options.")
    parser.add_class_arguments(StudyOptions)
    if options and not options[0].startswith("-"):
        options = [*_named(options[0]), *options[1:]]
    # A bare flag, as users type it; jsonargparse wants a value for a bool.
    options = [
        "--dry_run=true" if word == "--dry_run" and following.startswith("--") else word
        for word, following in zip(options, [*options[1:], "--"], strict=False)
    ]
    values = parser.parse_args(options).as_dict()
    values.pop("config", None)
    chosen = StudyOptions(**values)
    import_for_good("vcm_lightning.studies.runner").run_study(chosen)


def _named(name: str) -> list[str]:
    """The options that a study's name or its YAML file stands for."""
    if name in PROCEDURES:
        return ["--study", name]
    path = find_config(name)
    if not path.is_file():
        raise VcmError(f"{name}: neither a YAML file nor one of {', '.join(PROCEDURES)}")
    try:
        # Given the path, jsonargparse would read it in the locale's encoding.
        content = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise VcmError(f"{path}: not valid YAML ({' '.join(str(error).split())})") from error
    if not isinstance(content, dict) or not content.get("study"):
        raise VcmError(f"{path}: needs a line such as `study: finetune`")
    return ["--config", json.dumps(content, default=str, ensure_ascii=False)]
