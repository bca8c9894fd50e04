"""`vcm study --help`: the options in groups, with those that most users need first."""

import textwrap

from docstring_parser import parse

from vcm_lightning.studies.engine.options import StudyOptions
from vcm_lightning.studies.registry import STUDIES

GROUPS = {
    "What most studies need": "data=PATH out=DIR network=NAME weights=FILE predictor=CLASS "
    "max_drop=POINTS codec=NAME*",
    "What counts as right": "metric=NAME reference=KIND threshold=SCORE",
    "Video": "fps=N keyframe_every=SECONDS max_delay=SECONDS max_kbps=N",
    "What is compared": "frozen=BOOL procedures=NAME* qualities=N* budgets=BYTES* seeds=N* "
    "codec_settings={...} fidelity=",
    "The images": "send_size=PIXELS grey=BOOL split=RULE group_by=PATTERN reader={...}",
    "A model that does not describe itself": "task=NAME classes=NAME* input_size=PIXELS mean=N* "
    "std=N*",
    "Training": "epochs=N max_epochs=N batch_size=N pristine_learning_rate=N "
    "learning_rate=N* speed=N* alpha=N* channels=N* feature_loss=NAME*",
    "Running": "dry_run= trainer={...} model={...} datamodule={...}",
}
_COLUMN, _WIDTH = 30, 100
_ENDING = """\
* Takes a list too, such as '[jpeg,webp]'. Of several learning rates and the like, validation data
chooses one. In place of NAME, or after --config, give a YAML file with these options and
`study: NAME`. --print_config prints them all."""


def study_help() -> str:
    texts = {one.arg_name: one.description for one in parse(StudyOptions.__doc__ or "").params}
    lines = ["usage: vcm study NAME --data PATH --out DIR [OPTIONS]", "", "NAME is one of:"]
    lines += [_entry(name, kind.question) for name, kind in STUDIES.items()]
    for title, options in GROUPS.items():
        lines += ["", f"{title}:"]
        for name, value in (option.split("=") for option in options.split()):
            lines.append(_entry(f"--{name} {value}", texts[name] or ""))
    return "\n".join([*lines, "", _ENDING])


def _entry(term: str, text: str) -> str:
    start = f"  {term}  ".ljust(_COLUMN)
    words = " ".join(text.split())
    return textwrap.fill(words, _WIDTH, initial_indent=start, subsequent_indent=" " * _COLUMN)
