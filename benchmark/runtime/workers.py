"""What every worker process needs, whichever pool it is in."""

import os
import threading
import time
from contextlib import suppress

import psutil

POLL_SECONDS = 0.5


def end_with(parent: int) -> None:
    """End this process once `parent` has ended. A parent that is killed cannot stop its workers itself."""

    def watch() -> None:
        # It may be gone already, or stay listed until whoever started it collects its exit code.
        with suppress(psutil.NoSuchProcess):
            while psutil.Process(parent).status() != psutil.STATUS_ZOMBIE:
                time.sleep(POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
