"""The runs that each study is made of."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from itertools import product

import yaml

from vcm_lightning import configs
from vcm_lightning.card import CUSTOM_NETWORK
from vcm_lightning.codecs import CODECS
from vcm_lightning.datamodules import Augmentation
from vcm_lightning.networks.zoo import CNN3
from vcm_lightning.qualities import PRISTINE, quality_label
from vcm_lightning.results.records import COMPACT_ANCHOR, SHRINK
from vcm_lightning.results.runs import Run
from vcm_lightning.schedule import Schedule
from vcm_lightning.studies import defaults
from vcm_lightning.studies.options import UNTRAINED, several
from vcm_lightning.studies.preparation import Study
from vcm_lightning.studies.steps import Config, arguments, merged

USUAL_EPOCHS_TO_PLATEAU = 8


@dataclass(frozen=True)
class Job:
    """A run, and the fit that makes its weights if they do not exist yet.

    Attributes:
        start: The weights that the fit starts from, below the study's folder.
        epochs: Passes over the training images, for the time left. A guess unless `exact`.
    """

    run: Run
    fit: Config | None = None
    start: str | None = None
    epochs: int = 0
    exact: bool = True


class Planner:
    def __init__(self, study: Study) -> None:
        self.options, self.origin, self.manifest = study.options, study.origin, study.manifest
        self.task = defaults.TASKS[str(self.options.task)]
        self.epochs = self._capped(self.options.epochs or self.task.epochs)
        fresh = self.origin.card.network in (CNN3, CUSTOM_NETWORK) or not self.origin.pretrained
        fresh = fresh and not self.origin.trained
        self.first_rate = defaults.FROM_SCRATCH_LEARNING_RATE if fresh else self.task.learning_rate
        factor = 1.0 if fresh or self.origin.trained else self.task.head_factor
        usual = {"lr_schedule": "cosine", "head_factor": factor}
        if fresh and self.options.study == "steel":
            usual |= defaults.STEEL_FROM_SCRATCH
        self.first_fit = usual | self.options.model

    def stages(self) -> list[list[Job]]:
        """The jobs of a stage are independent, and need only those of earlier stages."""
        seeds, codecs = several(self.options.seeds), several(self.options.codec)
        if self.options.study == "steel":
            return [[job for seed in seeds for codec in codecs for job in self._steel(codec, seed)]]
        if self.options.study == SHRINK:  # The other codecs are for its search.
            codecs = codecs[:1]
        plan = self._features if self.options.study == "features" else self._procedure
        jobs = {
            job.run.folder: job
            for seed, codec, name in product(seeds, codecs, self.options.wanted_procedures())
            if name not in (SHRINK, COMPACT_ANCHOR)
            for job in plan(name, codec, seed, self.start(seed))
        }
        return [[] if self.origin.trained else list(map(self._pristine, seeds)), [*jobs.values()]]

    def start(self, seed: int) -> str | None:
        """The weights that know the data's classes."""
        return self.manifest["start"] if self.origin.trained else self._pristine(seed).run.weights

    def universal(
        self,
        name: str,
        codec: str,
        seed: int,
        start: str | None,
        qualities: list[int],
        epochs: int | None = None,
    ) -> Iterator[Job]:
        """One model for all the qualities, after a set number of epochs."""
        config = _procedure_config("universal")
        epochs = self._capped(epochs or config["trainer"]["max_epochs"])
        model, data = self.task.universal_model, self.task.universal_data
        ours = arguments(
            model | self.options.model, data | self.options.datamodule, max_epochs=epochs
        )
        for variant, fit in self._variants(merged(config, ours), defaults.UNIVERSAL_RATE_FACTOR):
            yield Job(_run(name, codec, seed, variant, None, qualities), fit, start, epochs)

    def _pristine(self, seed: int) -> Job:
        folder = f"runs/pristine/seed{seed}"
        codec = several(self.options.codec)[0]
        weights = f"{folder}/checkpoints/last.ckpt"
        run = Run(folder, "pristine", codec, seed, "", None, weights, [PRISTINE], {})
        rate = self.options.pristine_learning_rate or self.first_rate
        settings = arguments(self.first_fit | {"learning_rate": rate}, max_epochs=self.epochs)
        return Job(run, merged(_procedure_config("baseline"), settings), None, self.epochs)

    def _procedure(self, name: str, codec: str, seed: int, start: str | None) -> Iterator[Job]:
        """What is tuned, and how many fits it takes, follows from the procedure's config."""
        qualities = self.manifest["codecs"][codec]["qualities"]
        everything = [PRISTINE, *qualities]
        if name == "baseline":
            yield Job(replace(_run(name, codec, seed, {}, None, everything), weights=start))
            return
        if name == "universal":
            yield from self.universal(name, codec, seed, start, everything)
            return
        config = _procedure_config(name)
        per_quality = isinstance(config.get("data", {}).get("init_args", {}).get("quality"), int)
        for variant, fit in self._variants(config):
            if "s" in variant:
                scale = CODECS[codec].scale
                serving = Schedule(scale.best, scale.worst, 1, variant["s"]).serving_epochs(
                    qualities
                )
                run = _run(name, codec, seed, variant, None, qualities)
                yield Job(run, fit, start, max(serving.values()) + 1)
                continue
            epochs = self._capped(USUAL_EPOCHS_TO_PLATEAU)
            if name == "adaptive":
                turns = fit["trainer"]["callbacks"][-1]["init_args"]
                turns["longest_turn"] = self.options.max_epochs or turns["longest_turn"]
                run = _run(name, codec, seed, variant, None, qualities)
                yield Job(run, fit, start, epochs * len(qualities), exact=False)
                continue
            fit["trainer"]["max_epochs"] = self.options.max_epochs or fit["trainer"]["max_epochs"]
            for quality in qualities if per_quality else [None]:
                tested = everything if quality is None else [quality]
                run = _run(name, codec, seed, variant, quality, tested, checkpoint="best")
                trained = arguments(data={"quality": quality} if per_quality else {})
                yield Job(run, merged(fit, trained), start, epochs, exact=False)

    def _variants(
        self, config: Config, factor: float = 1
    ) -> Iterator[tuple[dict[str, float], Config]]:
        usual = defaults.FINE_TUNING_LEARNING_RATE
        rates = several(self.options.learning_rate) or [
            round(factor * (defaults.PUBLISHED_LEARNING_RATE if self.origin.trained else usual), 12)
        ]
        offered = {
            "alpha": several(self.options.alpha) or several(self.task.alpha),
            "speed": several(self.options.speed),
        }
        own = {k: v for c in config["trainer"]["callbacks"] for k, v in c["init_args"].items()}
        names = [name for name in offered if name in own]
        for rate, *values in product(rates, *(offered[name] or [own[name]] for name in names)):
            chosen = dict(zip(names, values, strict=True))
            fit = merged(copy.deepcopy(config), arguments({"learning_rate": rate}))
            for callback in fit["trainer"]["callbacks"]:
                given = callback["init_args"]
                given.update({name: chosen[name] for name in names if name in given})
            yield {"lr": rate} | {k.replace("speed", "s"): v for k, v in chosen.items()}, fit

    def _features(self, name: str, codec: str, seed: int, start: str | None) -> Iterator[Job]:
        config = _procedure_config(name)
        codec = defaults.MSFC_CODEC if name == "msfc" else codec
        everything = [PRISTINE, *self.manifest["codecs"][codec]["qualities"]]
        if name in UNTRAINED:
            run = _run(name, codec, seed, {}, None, everything)
            yield Job(replace(run, weights=start, model=config["model"]))
            return
        usual = config["model"]["init_args"]
        epochs = self.options.max_epochs or config["trainer"]["max_epochs"]
        batch_size = self.options.batch_size or config["data"]["init_args"]["batch_size"]
        fit = arguments(
            data={"batch_size": batch_size} | self.options.datamodule, max_epochs=epochs
        )
        for channels, loss, rate in product(
            several(self.options.channels) or [usual["channels"]],
            several(self.options.feature_loss) or [usual["loss"]],
            several(self.options.learning_rate) or [usual["learning_rate"]],
        ):
            variant = {"channels": str(channels), "loss": loss, "lr": rate}
            chosen = {"channels": channels, "loss": loss, "learning_rate": rate}
            model = merged(config["model"], {"init_args": self.options.model | chosen})
            run = replace(_run(name, codec, seed, variant, None, everything), model=model)
            yield Job(run, fit, start, epochs)

    def _steel(self, codec: str, seed: int) -> Iterator[Job]:
        qualities = self.manifest["codecs"][codec]["qualities"]
        everything, wanted = [PRISTINE, *qualities], self.options.wanted_procedures()
        geometric = self.options.datamodule.get("augmentation", defaults.STEEL_AUGMENTATION)
        for rate in several(self.options.learning_rate) or [self.first_rate]:
            variant = {"lr": rate}
            model = self.first_fit | {"learning_rate": rate}
            fits: list[tuple[Run, Config, int]] = []
            for quality in everything if "matched" in wanted else ():
                # The model trained on pristine images is the reference for recommendations.
                trained = None if quality == PRISTINE else quality
                listed = {"matched": [quality], "cross": qualities if trained is not None else []}
                run = _run("matched", codec, seed, variant, trained, everything, listed)
                data = {"quality": quality_label(quality) if trained is None else quality}
                fits.append((run, data | {"augmentation": geometric}, 1))
            if "augmented" in wanted:
                run = _run("augmented", codec, seed, variant, None, everything)
                data = {"quality": "tested", "repeat_qualities": True}
                fits.append((run, data | {"augmentation": asdict(Augmentation())}, len(qualities)))
            for run, data, passes in fits:
                fit = arguments(model, data, max_epochs=self.epochs)
                yield Job(run, fit, self.manifest["start"], passes * self.epochs)

    def _capped(self, epochs: int) -> int:
        return min(epochs, self.options.max_epochs or epochs)


def _procedure_config(name: str) -> Config:
    return yaml.safe_load((configs.FOLDER / "procedures" / f"{name}.yaml").read_bytes())


def _run(
    procedure: str,
    codec: str,
    seed: int,
    variant: Mapping[str, float | str],
    train_quality: int | None,
    qualities: list[int],
    listed: dict[str, list[int]] | None = None,
    checkpoint: str = "last",
) -> Run:
    label = " ".join(f"{k}={v if isinstance(v, str) else float(v)}" for k, v in variant.items())
    trained = [] if train_quality is None else [f"q{train_quality}"]
    name = "_".join([codec, *label.replace("=", "").split(), f"seed{seed}", *trained])
    folder = f"runs/{procedure}/{name}"
    weights = f"{folder}/checkpoints/{checkpoint}.ckpt"
    listed = listed or {procedure: qualities}
    return Run(folder, procedure, codec, seed, label, train_quality, weights, qualities, listed)
