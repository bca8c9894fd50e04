"""`vcm study NAME_OR_YAML`."""

from vcm_lightning.cli.parsing import parser_for
from vcm_lightning.configs import find_config
from vcm_lightning.errors import VcmError
from vcm_lightning.studies.options import PROCEDURES, StudyOptions


def study(options: list[str]) -> None:
    parser = parser_for("study")
    parser.usage = f"vcm study {{{','.join(PROCEDURES)}}}|YAML --data DIR --out DIR [OPTIONS]"
    parser.add_argument("--config", action="config", help="A YAML file of these options.")
    parser.add_class_arguments(StudyOptions)
    if options and not options[0].startswith("-"):
        name, path = options[0], find_config(options[0])
        if name not in PROCEDURES and not path.is_file():
            raise VcmError(f"{name}: neither a YAML file nor one of {', '.join(PROCEDURES)}")
        options = [
            *(["--study", name] if name in PROCEDURES else ["--config", str(path)]),
            *options[1:],
        ]
    # A bare flag, as users type it; jsonargparse wants a value for a bool.
    for place, word in enumerate(options):
        following = options[place + 1 : place + 2]
        if word == "--dry_run" and (not following or following[0].startswith("--")):
            options[place] = "--dry_run=true"
    values = parser.parse_args(options).as_dict()
    values.pop("config", None)
    chosen = StudyOptions(**values)
    from vcm_lightning.studies.runner import run_study

    run_study(chosen)
