"""On the path of a command under test: signals it just as it is about to finish writing a file."""

import json
import os
import re
import signal
import sys
import time

pattern, left, name = json.loads(os.environ["SIGNAL_AT"])


def watch(event, args):
    global left
    writes = event == "os.rename" or (event == "open" and args[1] in ("a", "r+"))
    if writes and re.search(pattern, str(args[event == "os.rename"])):
        left -= 1
        if left == 0:
            # The command leads its process group. Ctrl-C reaches the whole group.
            (os.killpg if name == "SIGINT" else os.kill)(os.getpgrp(), signal.Signals[name])
            time.sleep(3)


sys.addaudithook(watch)
