"""What a fit cost, and how it went."""

import math
import time
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger

from vcm_lightning.callbacks.run import run_folder, task_of
from vcm_lightning.datamodules import data_of
from vcm_lightning.system.files import write_json

FORMAT_VERSION = 1


class FitRecord(Callback):
    """Writes `fit.json` when a fit ends: epochs, steps, seconds and each epoch's figures.

    The seconds include validation and teacher passes, and add up across resumes. The
    hyper-parameters go to the loggers, with the last validation score.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self.history: dict[int, dict[str, float]] = {}
        self._mark = 0.0

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._mark = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        metrics = trainer.callback_metrics
        figures = {name: float(v) for name, v in metrics.items() if name.startswith("train/")}
        task = task_of(pl_module)
        for name in task.outcomes[0].scoring.metrics if task.outcomes else ():
            scores = [float(outcome.score(name)) for outcome in task.outcomes]
            figures[f"val/{name}"] = sum(scores) / len(scores)
        self.history[trainer.current_epoch] = figures
        self._count_time()

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self._count_time()

    def _count_time(self) -> None:
        now = time.perf_counter()
        self.seconds, self._mark = self.seconds + now - self._mark, now

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        task, data = task_of(pl_module), data_of(trainer)
        trained = " ".join(point.quality_label for point in data.trained)
        settings = {
            "network": task.model.spec.network,
            "codec": data.codec.name,
            "quality": "scheduled" if data.schedule else trained,
            "batch_size": data.batch_size,
            "precision": trainer.precision,
            **vars(task.optimisation),
        }
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            for name in vars(callback).keys() & {"alpha", "sigma", "speed", "patience"}:
                settings[f"{type(callback).__name__}.{name}"] = getattr(callback, name)
        score = {"val/score": trainer.callback_metrics.get("val/score", math.nan)}
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.log_hyperparams(settings, score, trainer.global_step)
            else:
                logger.log_hyperparams(settings)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        path = run_folder(trainer) / "fit.json"
        if trainer.is_global_zero:
            record = {
                "format_version": FORMAT_VERSION,
                "epochs": len(self.history),
                "steps": trainer.global_step,
                "seconds": self.seconds,
                "history": list(self.history.values()),
            }
            write_json(path, record)

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds, "history": self.history}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
