"""A command whose signal arrives in awkward code: mishaps.py SIGNAL MISHAP works|returns"""

import signal
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

from vcm_lightning.cli.main import main

name, mishap, then = sys.argv[1:]
kept = []


def arrive(*_):
    signal.raise_signal(signal.Signals[name])


def in_a_destructor():
    type("Mortal", (), {"__del__": arrive})()


def swallowed():
    with suppress(BaseException):
        arrive()


def replaced():
    try:
        arrive()
    except BaseException as error:
        raise ImportError("as an extension module does") from error


def held():
    try:
        arrive()
    except BaseException as error:
        kept.append(error)


def report(options):
    try:
        globals()[mishap]()
        for _ in range(3000 if then == "works" else 0):
            time.sleep(0.01)
        if then == "works":
            print("went on")
    finally:
        print("tidied up")


sys.modules["vcm_lightning.cli.results"] = SimpleNamespace(report=report)
sys.argv[1:] = ["report"]
sys.exit(main())
