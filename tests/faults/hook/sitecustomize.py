"""On the path of a command under test: acts just as it is about to finish writing a file."""

import json
import os
import re
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

pattern, left, action = json.loads(os.environ["AT_WRITE"])


def watch(event, args):
    global left
    writes = event == "os.rename" or (event == "open" and args[1] in ("a", "r+"))
    if writes and re.search(pattern, str(args[event == "os.rename"])):
        left -= 1
        if left == 0:
            send(action) if action.startswith("SIG") else fill(Path(action))


def send(name):
    """The command leads its process group. Ctrl-C reaches the whole group."""
    (os.killpg if name == "SIGINT" else os.kill)(os.getpgrp(), signal.Signals[name])
    time.sleep(3)


def fill(path):
    with suppress(OSError):
        path.write_bytes(bytes(os.statvfs(path.parent).f_blocks * os.statvfs(path.parent).f_frsize))


sys.addaudithook(watch)
