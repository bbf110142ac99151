"""`cbmlab` in a process of its own, which stands still at a chosen moment."""

import io
import multiprocessing
import os
import resource
import sys
from itertools import count

from cbmlab.cli.app import main

_CONTEXT = multiprocessing.get_context("forkserver")  # so that torch is imported once
_CONTEXT.set_forkserver_preload(
    ["cbmlab.repairing.api", "cbmlab.studies.api", "transformers.models.clip.modeling_clip"]
)


class Command:
    """It waits once it has said `pause_at`; or if that is a number, before that many-th file of
    its result is moved. No file that it writes can be longer than `room`.
    """

    def __init__(self, *arguments, pause_at=None, room=None):
        self._pipe, theirs = _CONTEXT.Pipe()
        given = list(map(str, arguments)), dict(os.environ), pause_at, room, theirs
        self._process = _CONTEXT.Process(target=_run, args=given, daemon=True)
        self._process.start()
        theirs.close()
        if pause_at is not None:
            assert self._pipe.recv() is None, "it ended before that moment"

    def go_on(self):
        self._pipe.send(None)
        return self.end()

    def signal(self, number):
        os.kill(self._process.pid, number)
        return self.end()

    def end(self):
        """The exit status, and what it said."""
        try:
            said = self._pipe.recv()
        except EOFError:
            said = ""
        self._process.join()
        return self._process.exitcode, said


def _run(arguments, environment, pause_at, room, pipe):
    def pause():
        pipe.send(None)
        pipe.recv()

    class Listener(io.StringIO):
        def write(self, text):
            if isinstance(pause_at, str) and pause_at in text:
                pause()
            return super().write(text)

    moves = count(1)

    def before(event, details):
        if event == "os.rename" and "staging" in str(details[0]) and next(moves) == pause_at:
            pause()

    os.environ.update(environment)
    sys.stdout = sys.stderr = said = Listener()
    sys.addaudithook(before)
    if room is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    try:
        main(arguments)
    finally:
        pipe.send(said.getvalue())
