"""From footage to advice, a bundle and a recipe, as a user goes."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.support import results, summary, vcm
from tests.test_docs import example
from tests.video.support import Red, corner, ffmpeg, film, played, run_recipe, scene
from vcm_lightning.deploy import Receiver, Sender

RED = "--predictor tests.video.support.Red"
OPTIONS = f"{RED} --metric map --keyframe_every 3 --max_delay 1 --max_drop 25"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("camera")
    film(folder / "clips" / "yard.mkv", 200, labels=True)
    film(folder / "later" / "night.mp4", 100, start=500, labels=True)
    vcm("study shrink", OPTIONS, "--data", folder / "clips", "--out", folder / "study").succeeded()
    for name in ("stock", "shrink"):
        vcm("export", folder / "study", f"--procedure {name} --out", folder / name).succeeded()
    return folder


def measured(bundle):
    return json.loads((bundle / "bundle.json").read_text())["measured"]


def test_every_frame_counts_and_the_search_saves_bits(folder):
    rows = results(folder / "study", split="test", metric="map")
    assert {row["procedure"] for row in rows} == {"baseline", "stock", "shrink"}
    assert {(row["images"], row["pixels"]) for row in rows} == {("134", str(134 * 128 * 96))}
    assert float(rows[0]["value"]) > 0.8 and rows[0]["kbps"] == ""
    for row in rows[1:]:
        assert float(row["kbps"]) == pytest.approx(int(row["bits"]) / 13.4 / 1000)
    found = summary(folder / "study")
    assert found["procedures"]["shrink"]["bd_rate"] < -20
    assert list(found["causes"]) == ["encoder", "stock", "shrink"]
    page = (folder / "study" / "report.html").read_text()
    assert all(
        words in page for words in ("GB a day", "The worst stretch", "yard.mkv", "Delay (s)")
    )


@pytest.mark.slow
def test_a_finished_study_does_nothing_again_and_keeps_its_limits(folder):
    before = (folder / "study" / "results.csv").read_bytes()
    paths = "--data", folder / "clips", "--out", folder / "study"
    assert "Measuring" not in vcm("study shrink", OPTIONS, *paths).succeeded().err
    vcm("report", folder / "study").succeeded()
    assert (folder / "study" / "results.csv").read_bytes() == before
    vcm("study shrink", OPTIONS, "--max_kbps 9", *paths).refused("max_kbps was None")


@pytest.mark.parametrize("name", ["stock", "shrink"])
def test_a_bundle_writes_the_studys_bits_and_answers_for_every_frame(folder, tmp_path, name):
    part = tmp_path / "part.mkv"
    ffmpeg(
        "-i",
        folder / "clips/yard.mkv",
        "-vf trim=start_frame=66,setpts=PTS-STARTPTS -c:v ffv1",
        part,
    )
    vcm("encode", folder / name, part, "--out", tmp_path / "sent").succeeded()
    [sent] = (tmp_path / "sent").iterdir()
    assert (sent.name, 8 * sent.stat().st_size) == ("part.mp4", measured(folder / name)["bits"])
    lines = vcm("decode", folder / name, sent, RED).succeeded().lines()
    assert [(line["file"], line["frame"]) for line in lines] == [(str(sent), n) for n in range(134)]
    corners = [line["prediction"][0]["box"][:2] for line in lines]
    assert np.abs(np.subtract(corners, [*map(corner, range(66, 200))])).mean() < 1


@pytest.mark.parametrize("tool", ["ffmpeg", pytest.param("gstreamer", marks=pytest.mark.slow)])
def test_a_recipe_sends_later_footage_as_the_sender_does(folder, tmp_path, tool):
    if tool == "gstreamer" and not shutil.which("gst-launch-1.0"):
        pytest.skip("GStreamer is not installed")
    bundle, later = folder / "stock", shutil.copy(folder / "later/night.mp4", tmp_path / "a: b.mp4")
    if tool == "gstreamer":  # It has no counterpart of the denoiser that the study may choose.
        bundle = shutil.copytree(bundle, tmp_path / "bundle")
        stored = json.loads((bundle / "bundle.json").read_text())
        stored["sender"]["video"].pop("denoise", None)
        (bundle / "bundle.json").write_text(json.dumps(stored))
    command = vcm("recipe", bundle, "--tool", tool).succeeded().out
    sent = run_recipe(command, later, tmp_path / "it's sent.mp4")
    ours = len(Sender(bundle).encode(later))
    assert sent.stat().st_size == pytest.approx(ours, rel=0.05 if tool == "ffmpeg" else 0.3)
    lines = vcm("decode", bundle, sent, RED).succeeded().lines()
    assert 100 <= len(lines) < 105
    corners = [line["prediction"][0]["box"][:2] for line in lines[:100]]
    assert np.abs(np.subtract(corners, [*map(corner, range(500, 600))])).mean() < 1


def test_the_menu_is_only_a_starting_point_and_other_tools_say_why_not(folder):
    menu = vcm("recipe", folder / "stock").succeeded().out
    assert all(words in menu for words in ("H.264", "I-frame interval", "kbit/s", "starting point"))
    vcm("recipe", folder / "stock", "--tool cjpeg").refused("single images")
    vcm("recipe", folder / "shrink", "--tool ffmpeg").refused("--procedure stock")


def test_the_two_ends_take_frames_as_they_come(folder):
    taken = []
    frames = (taken.append(None) or frame for frame in scene(10**9))
    answers = Receiver(folder / "shrink", Red()).receive(Sender(folder / "shrink").send(frames))
    for number, boxes in zip(range(40), answers, strict=False):
        assert len(taken) - 1 - number <= 10
        assert number < 6 or boxes[0]["box"][:2] == pytest.approx(corner(number), abs=4)


def test_the_manuals_example(folder, capsys):
    code = example("docs/video.md", "Sender(").replace('"bundle"', repr(str(folder / "stock")))
    exec(code, {"camera": scene(9), "model": Red()})
    assert capsys.readouterr().out.count("person") >= 9


def test_an_ordinary_stream_with_every_frame_is_received(folder, tmp_path):
    path = film(tmp_path / "camera.h264", 20, "-crf 20 -pix_fmt yuv420p")
    assert len(vcm("decode", folder / "stock", path, RED).succeeded().lines()) == 20


def test_numbered_frames_are_sent_as_one_file(folder, tmp_path):
    (tmp_path / "cam.1").mkdir()
    for number, frame in enumerate(scene(11)):
        Image.fromarray(frame).save(tmp_path / "cam.1" / f"{number}.png")
    vcm("encode", folder / "stock", tmp_path / "cam.1", "--out", tmp_path / "sent").succeeded()
    assert len([*Receiver(folder / "stock", Red()).receive(tmp_path / "sent/cam.1.mp4")]) == 11


def test_bad_clips_get_a_line_each_and_leave_nothing(folder, tmp_path):
    good = film(tmp_path / "in" / "good.mp4", 9)
    film(tmp_path / "in" / "fast.mp4", 9, fps=30)
    film(tmp_path / "in" / "small.mp4", 9, "-s 64x48")
    (tmp_path / "in" / "torn.mp4").write_bytes(good.read_bytes()[:2000])
    done = vcm("encode", folder / "stock", tmp_path / "in", "--out", tmp_path / "sent")
    assert done.code == 1 and [p.name for p in (tmp_path / "sent").iterdir()] == ["good.mp4"]
    for line, words in zip(done.err.splitlines(), ("30 frames", "64×48", "damaged"), strict=True):
        assert words in line
    vcm("encode", folder / "stock", good, "--out", good.parent).refused("is an input")
    vcm("encode", folder / "shrink", good, "--out", tmp_path / "sent").refused("--overwrite")


def test_check_measures_later_footage(folder):
    out = vcm("check", folder / "stock", folder / "later", RED).succeeded().out
    rate = 8 * len(Sender(folder / "stock").encode(folder / "later/night.mp4")) / 10_000
    assert f"10 s of footage take {rate:.1f} kbit/s" in out and "COCO mAP" in out


@pytest.mark.parametrize(("model", "codec"), [("RedPixels", "hevc"), ("RedSide", "av1")])
@pytest.mark.slow
def test_a_sweep_needs_no_labels_for_any_task(tmp_path, model, codec):
    clip, model = film(tmp_path / "a.avi", 100), f"--predictor tests.video.support.{model}"
    options = f"--codec {codec} --qualities [20,50] --max_delay 0"
    vcm("study sweep", model, options, "--data", clip, "--out", tmp_path / "study").succeeded()
    rows = results(tmp_path / "study", split="test", metric="agreement")
    assert [row["quality"] for row in rows] == ["pristine", "20", "50"]
    assert float(rows[0]["value"]) == 1 and float(rows[1]["value"]) > 0.9
    vcm("export", tmp_path / "study", "--quality 20 --out", tmp_path / "bundle").succeeded()
    vcm("encode", tmp_path / "bundle", clip, "--out", tmp_path / "sent").succeeded()
    sent = tmp_path / "sent/a.mp4"
    lines = vcm("decode", tmp_path / "bundle", sent, model, "--out", tmp_path / "masks").lines()
    assert len(lines) == 100
    if "Pixels" in model:
        assert np.asarray(Image.open(lines[7]["prediction"])).sum() == pytest.approx(
            14 * 18, abs=40
        )


@pytest.mark.slow
def test_footage_that_is_small_already_is_passed_on(tmp_path):
    clip = film(tmp_path / "a.mp4", 200, "-crf 40 -pix_fmt yuv420p")
    vcm("study sweep", RED, "--qualities 10 --data", clip, "--out", tmp_path / "study").succeeded()
    assert "source files" in vcm("export", tmp_path / "study", "--out", tmp_path / "bundle").out
    assert Sender(tmp_path / "bundle").encode(clip) == clip.read_bytes()
    assert len([*Receiver(tmp_path / "bundle", Red()).receive(clip)]) == len(played(clip))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("finetune", "only sweep and shrink"),
        ("shrink --codec jpeg", "for video"),
        ("shrink --frozen false", "nothing is trained"),
        ("shrink --budgets 100", "study of images"),
        ("sweep --send_size 64", "only to images"),
        ("sweep --max_delay -1", "out of range"),
    ],
)
def test_what_video_cannot_do_is_refused_before_anything_is_written(
    folder, tmp_path, command, words
):
    vcm(f"study {command}", RED, "--data", folder / "clips", "--out", tmp_path / "x").refused(words)
    assert not (tmp_path / "x").exists()


def test_limits_for_video_are_refused_for_images(defects, tmp_path):
    vcm("study sweep --max_delay 1 --data", defects, "--out", tmp_path).refused("only to video")


@pytest.mark.slow
def test_two_ranks_measure_what_one_does(folder, tmp_path):
    config = folder / "study/runs/baseline/avc_seed0/test.yaml"
    options = "--trainer.devices 2 --trainer.logger false --trainer.default_root_dir", tmp_path
    done = vcm("test --config", config, *options, process=True).succeeded()
    rows = [(row["bits"], row["value"]) for row in csv.DictReader(done.out.splitlines())]
    ours = results(folder / "study", procedure="baseline", split="test")
    assert rows == [(row["bits"], row["value"]) for row in ours]
