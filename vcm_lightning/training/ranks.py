"""When one local rank fails, all end, and one of them says why."""

import subprocess
import time
from contextlib import suppress

from lightning import Callback, LightningModule, Trainer

from vcm_lightning.compat.lightning import child_ranks
from vcm_lightning.errors import VcmError

_SECONDS_FOR_THE_FIRST_RANK = 2


class EndRanks(Callback):
    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        others = child_ranks(trainer)
        if trainer.local_rank and isinstance(exception, Exception):
            time.sleep(_SECONDS_FOR_THE_FIRST_RANK)  # If it fails alike, it ends this one.
        if others and isinstance(exception, RuntimeError):  # Perhaps that of a lost connection.
            with suppress(subprocess.TimeoutExpired):
                others[0].wait(1)
        ended = [(rank, code) for rank, one in enumerate(others, 1) if (code := one.poll())]
        for other in others:
            other.kill()
            other.wait()
        if ended and isinstance(exception, RuntimeError):
            raise failure(f"rank {ended[0][0]}", ended[0][1]) from None


def failure(name: str, code: int) -> BaseException:
    """For a command of ours that has failed. Unless it was killed, it has said why itself."""
    if code > 0:
        return SystemExit(code)
    return VcmError(f"{name} was killed by signal {-code}, perhaps for lack of memory")
