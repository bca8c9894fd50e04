"""The commands that make and use a bundle. A sender of images never imports torch."""

import json
import sys
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import TextIOWrapper
from pathlib import Path
from typing import Any, Literal

from jsonargparse import ArgumentParser

from vcm_lightning.cli.parsing import parser_for
from vcm_lightning.cli.results import add_choice_arguments, advisor_for
from vcm_lightning.deploy import Receiver, Sender
from vcm_lightning.deploy.batches import labels_of_files
from vcm_lightning.deploy.outputs import Outputs, expand, expand_clips
from vcm_lightning.errors import VcmError, report
from vcm_lightning.predictors.answers import as_json
from vcm_lightning.system.hardware import cores_each


def export(options: list[str]) -> None:
    parser = parser_for("export")
    add_choice_arguments(parser)
    parser.add_argument("--out", type=str, required=True, help="The bundle's folder.")
    parser.add_argument(
        "--onnx",
        type=bool | None,
        nargs="?",
        const=True,
        help="true insists on ONNX, and false leaves it out. By default it is tried.",
    )
    labels = {"procedure": str, "quality": int, "codec": str, "seed": int, "variant": str}
    labels["point"] = str
    for name, kind in labels.items():
        parser.add_argument(f"--{name}", type=kind | None, help=f"Consider only this {name}.")
    args = parser.parse_args(options)
    from vcm_lightning.deploy.export import export_bundle

    advisor = advisor_for(args)
    choice = advisor.choose(**{name: args[name] for name in labels})
    print(export_bundle(advisor, choice, Path(args.out), args.onnx, args.data))


def encode(options: list[str]) -> int:
    parser = _files_parser("encode", "Images or video files, or folders of them.")
    parser.add_argument("--out", type=str, required=True, help="The folder for the bitstreams.")
    _add_sender_arguments(parser)
    args = parser.parse_args(options)
    sender = Sender(args.bundle, args.codec, **args.codec_settings)
    if isinstance(sys.stdout, TextIOWrapper):  # Names are printed as the file system has them.
        sys.stdout.reconfigure(
            encoding=sys.getfilesystemencoding(), errors=sys.getfilesystemencodeerrors()
        )
    if sender.bundle.sender.video:
        return _encode_clips(sender, args.files, Path(args.out), args.overwrite)
    inputs = expand(args.files)
    outputs = Outputs(Path(args.out), inputs, args.overwrite)
    pool = ThreadPoolExecutor(cores_each())
    streams = {path: pool.submit(sender.encode, path) for path in inputs}

    def send(path: Path) -> None:
        print(outputs.save(path, (sender.pipeline or path).suffix, streams.pop(path).result()))

    try:
        return _each(list(inputs), send)
    finally:
        pool.shutdown(cancel_futures=True)


def _encode_clips(sender: Sender, names: list[str], folder: Path, overwrite: bool) -> int:
    clips = expand_clips(names, sender.bundle.sender.frame_rates[0])
    outputs = Outputs(folder, {path: place for path, (_, place) in clips.items()}, overwrite)

    def send(path: Path) -> None:
        partial_file = folder / f".{uuid.uuid4().hex}.partial"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with partial_file.open("wb") as file:
                sender.write(clips[path][0], file)
            print(outputs.save(path, (sender.pipeline or path).suffix, partial_file))
        finally:
            partial_file.unlink(missing_ok=True)

    return _each(list(clips), send)


def decode(options: list[str]) -> int:
    parser = _files_parser("decode", "Bitstreams, or folders of them.")
    parser.add_argument(
        "--out", type=str, default="predictions", help="The folder for predicted masks."
    )
    _add_receiver_arguments(parser)
    args = parser.parse_args(options)
    receiver = Receiver(args.bundle, args.predictor, args.codec, args.device)
    inputs = expand(args.files)
    outputs = Outputs(Path(args.out), inputs, args.overwrite)
    found = labels_of_files(receiver, list(inputs))

    def receive(path: Path) -> None:
        labels = next(found)
        if isinstance(labels, Exception):
            raise labels
        prediction = as_json(receiver.bundle.spec, labels, partial(outputs.save, path))
        print(json.dumps({"file": str(path), "prediction": prediction}))

    def receive_clip(path: Path) -> None:
        def save(frame: int, suffix: str, content: bytes) -> str:
            return outputs.save(path, f".{frame:06}{suffix}", content)

        for frame, labels in enumerate(receiver.labels_of_frames(path)):
            prediction = as_json(receiver.bundle.spec, labels, partial(save, frame))
            print(json.dumps({"file": str(path), "frame": frame, "prediction": prediction}))

    return _each(list(inputs), receive_clip if receiver.bundle.sender.video else receive)


def recipe(options: list[str]) -> None:
    parser = parser_for("recipe")
    parser.add_argument("bundle", type=str, help="A folder that vcm export wrote.")
    parser.add_argument(
        "--tool",
        type=Literal["ffmpeg", "gstreamer", "cjpeg"] | None,
        help='Print a command that reads "$1" and writes "$2", in place of a camera\'s settings.',
    )
    args = parser.parse_args(options)

    from vcm_lightning.deploy.recipes import recipe_for

    text, notes = recipe_for(Path(args.bundle), args.tool)
    print(text)
    for note in notes:
        print(note, file=sys.stderr if args.tool else sys.stdout)


def check(options: list[str]) -> int:
    parser = parser_for("check")
    _add_bundle_arguments(parser)
    parser.add_argument("data", type=str, help="New images or footage, with or without labels.")
    parser.add_argument(
        "--reference",
        type=Literal["labels", "pristine"] | None,
        help="pristine ignores any labels.",
    )
    parser.add_argument("--reader", type=dict[str, Any], default={}, help="As for a study.")
    _add_sender_arguments(parser)
    _add_receiver_arguments(parser)
    args = parser.parse_args(options)

    from vcm_lightning.datasets.listing import Reader
    from vcm_lightning.deploy.check import Check
    from vcm_lightning.studies.engine.defaults import reader_config

    ends = (
        Sender(args.bundle, args.codec, **args.codec_settings),
        Receiver(args.bundle, args.predictor, args.codec, args.device),
    )
    readers = ArgumentParser(exit_on_error=False)
    readers.add_argument("--reader", type=Reader)
    config = readers.parse_object({"reader": reader_config(ends[0].bundle.spec.task, args.reader)})
    reader = readers.instantiate(config).reader
    found, broken = Check(Path(args.bundle), *ends).run(Path(args.data), reader, args.reference)
    print(found)
    return int(broken)


def _add_bundle_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", type=str, help="A folder that vcm export wrote.")
    parser.add_argument("--codec", type=str | None, help="The study's, if it was your own.")


def _add_sender_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--codec_settings", type=dict[str, str], default={}, help="For VTM: vtm and vtm_config."
    )


def _add_receiver_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--predictor", type=str | None, help="The study's, if it had one.")
    parser.add_argument("--device", type=str, default="cpu", help="For the model, such as cuda.")


def _files_parser(command: str, files: str) -> ArgumentParser:
    parser = parser_for(command)
    _add_bundle_arguments(parser)
    parser.add_argument("files", nargs="+", help=files)
    parser.add_argument(
        "--overwrite", action="store_true", help="Replace files that vcm wrote there before."
    )
    return parser


def _each(paths: list[Path], handle: Callable[[Path], None]) -> int:
    """A bad file gets its line and a failing exit, and the others are still done."""
    failed = False
    for path in paths:
        try:
            handle(path)
        except BrokenPipeError:
            raise
        except (VcmError, OSError) as error:
            report(f"{path}: {error.strerror}" if isinstance(error, OSError) else error)
            failed = True
    return int(failed)
