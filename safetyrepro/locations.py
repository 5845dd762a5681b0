"""Where SafetyRepro keeps what it can make again."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """`SAFETYREPRO_CACHE`, or the platform's usual place. It may not exist yet."""
    chosen = os.environ.get("SAFETYREPRO_CACHE")
    return (
        Path(chosen).expanduser().absolute()
        if chosen
        else platformdirs.user_cache_path("safetyrepro")
    )
