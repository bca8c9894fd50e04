"""The fits that studies are made of."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from vcm_lightning.pipelines import PRISTINE, OperatingPoint
from vcm_lightning.results.runs import Run
from vcm_lightning.studies.engine import defaults
from vcm_lightning.studies.engine.config import Config, arguments, merged, procedure_config
from vcm_lightning.studies.engine.options import several

if TYPE_CHECKING:
    from vcm_lightning.studies.engine.preparation import Setup

USUAL_EPOCHS_TO_PLATEAU = 8


@dataclass(frozen=True)
class Job:
    """A run, and the fit that makes its weights if they do not exist yet.

    Attributes:
        start: The weights that the fit starts from, below the study's folder.
        epochs: Passes over the training images, for the time left. A guess unless `exact`.
        share: Of the frames of a video that are likely to be sent, likewise.
    """

    run: Run
    fit: Config | None = None
    start: str | None = None
    epochs: int = 0
    exact: bool = True
    share: float = 1


Plan = Callable[[str, str, int], Iterator[Job]]
"""Gives the jobs of a procedure, for a codec and a seed."""


class Planner:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.options, self.manifest = setup, setup.options, setup.manifest
        self.task = defaults.TASKS[self.manifest.settings.task]
        self.seeds: list[int] = several(self.options.seeds)
        self.epochs = self.capped(self.options.epochs or self.task.epochs)
        self.trained, fresh = setup.initial.trained, setup.initial.from_scratch
        self.first_rate = defaults.FROM_SCRATCH_LEARNING_RATE if fresh else self.task.learning_rate
        factor = 1.0 if fresh or self.trained else self.task.head_factor
        self.first_fit = {"lr_schedule": "cosine", "head_factor": factor} | self.options.model

    def stages(self, plans: Mapping[str, Plan], codecs: list[str]) -> list[list[Job]]:
        """Any fits on pristine images, and then the procedures that start from those."""
        jobs = {
            job.run.folder: job
            for seed, codec, name in product(self.seeds, codecs, plans)
            for job in plans[name](name, codec, seed)
        }
        return [[] if self.trained else list(map(self._pristine, self.seeds)), [*jobs.values()]]

    def start(self, seed: int) -> str | None:
        """The weights that know the data's classes."""
        return self.manifest.start if self.trained else self._pristine(seed).run.weights

    def run(
        self,
        procedure: str,
        codec: str,
        seed: int,
        variant: Mapping[str, float | str],
        points: list[OperatingPoint] | None = None,
        train_quality: int | None = None,
        checkpoint: str = "last",
        place: int | None = None,
    ) -> Run:
        """By default it is tested on pristine images and at every tested quality."""
        points = points or [PRISTINE, *self.manifest.points(codec, procedure)]
        label = " ".join(f"{k}={v if isinstance(v, str) else float(v)}" for k, v in variant.items())
        trained = [] if train_quality is None else [f"q{train_quality}"]
        trained += [] if place is None else [f"setting{place + 1}"]
        name = "_".join([codec, *label.replace("=", "").split(), f"seed{seed}", *trained])
        folder, listed = f"runs/{procedure}/{name}", {procedure: [point.id for point in points]}
        weights = f"{folder}/checkpoints/{checkpoint}.ckpt"
        return Run(
            folder,
            procedure,
            codec,
            seed,
            label,
            train_quality,
            weights,
            points,
            listed,
            place=place,
        )

    def untrained(self, name: str, codec: str, seed: int) -> Iterator[Job]:
        yield Job(replace(self.run(name, codec, seed, {}), weights=self.start(seed)))

    def until_plateau(self, name: str, codec: str, seed: int) -> Iterator[Job]:
        """If the procedure's config trains at one numbered quality, there is a fit for each."""
        config, epochs = procedure_config(name), self.capped(USUAL_EPOCHS_TO_PLATEAU)
        config["trainer"]["max_epochs"] = self.options.max_epochs or config["trainer"]["max_epochs"]
        for variant, fit in self.variants(config):
            if not isinstance(config["data"]["init_args"]["quality"], int):
                run = self.run(name, codec, seed, variant, checkpoint="best")
                yield Job(run, fit, self.start(seed), epochs, exact=False)
                continue
            for point in self.manifest.points(codec):
                run = self.run(name, codec, seed, variant, [point], point.quality, "best")
                own = merged(fit, arguments(data={"quality": point.quality}))
                yield Job(run, own, self.start(seed), epochs, exact=False)

    def universal(
        self,
        name: str,
        codec: str,
        seed: int,
        points: list[OperatingPoint] | None = None,
        epochs: int | None = None,
    ) -> Iterator[Job]:
        """One model for all the points, after a set number of epochs."""
        config = procedure_config("universal")
        epochs = self.capped(epochs or config["trainer"]["max_epochs"])
        for variant, fit in self.annealed(config, epochs):
            run = replace(self.run(name, codec, seed, variant, points), searched=bool(points))
            yield Job(run, fit, self.start(seed), epochs)

    def annealed(self, config: Config, epochs: int) -> Iterator[tuple[dict[str, Any], Config]]:
        """The variants of a fit whose learning rate falls to zero, and so can start higher."""
        model = self.task.annealed_model | self.options.model
        data = self.task.annealed_data | self.options.datamodule
        factor = config["model"]["init_args"]["learning_rate"] / defaults.FINE_TUNING_LEARNING_RATE
        return self.variants(merged(config, arguments(model, data, max_epochs=epochs)), factor)

    def variants(
        self, config: Config, factor: float = 1
    ) -> Iterator[tuple[dict[str, Any], Config]]:
        """The config at each learning rate, and at each α and speed that its callbacks take."""
        usual = (
            defaults.PUBLISHED_LEARNING_RATE if self.trained else defaults.FINE_TUNING_LEARNING_RATE
        )
        rates = several(self.options.learning_rate) or [round(factor * usual, 12)]
        offered = {
            "alpha": several(self.options.alpha) or several(self.task.alpha),
            "speed": several(self.options.speed),
        }
        callbacks = config["trainer"].get("callbacks", ())
        own = {k: v for c in callbacks for k, v in c["init_args"].items()}
        names = [name for name in offered if name in own]
        for rate, *values in product(rates, *(offered[name] or [own[name]] for name in names)):
            chosen = dict(zip(names, values, strict=True))
            fit = merged(copy.deepcopy(config), arguments({"learning_rate": rate}))
            for callback in fit["trainer"].get("callbacks", ()):
                given = callback["init_args"]
                given.update({name: chosen[name] for name in names if name in given})
            yield {"lr": rate} | {k.replace("speed", "s"): v for k, v in chosen.items()}, fit

    def capped(self, epochs: int) -> int:
        return min(epochs, self.options.max_epochs or epochs)

    def _pristine(self, seed: int) -> Job:
        folder, codec = f"runs/pristine/seed{seed}", next(iter(self.manifest.codecs))
        weights = f"{folder}/checkpoints/last.ckpt"
        run = Run(folder, "pristine", codec, seed, "", None, weights, [PRISTINE], {})
        rate = self.options.pristine_learning_rate or self.first_rate
        settings = arguments(self.first_fit | {"learning_rate": rate}, max_epochs=self.epochs)
        # Its last weights are the ones to use, so validation only draws a curve.
        settings["trainer"]["check_val_every_n_epoch"] = max(1, self.epochs // 5)
        return Job(run, merged(procedure_config("baseline"), settings), None, self.epochs)
