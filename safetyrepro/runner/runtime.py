"""How local models are to run, and checks that this machine has what they need."""

from dataclasses import dataclass
from importlib.util import find_spec

from safetyrepro.errors import InputError


@dataclass(frozen=True)
class Runtime:
    """None leaves a choice to the machine, the harness or the backend."""

    device: str | None = None
    batch_size: int | None = None
    memory: int | None = None
    backend: str | None = None
    device_elsewhere: str | None = None
    """The one that other machines will use, which can't be tried here."""


def require_packages(*names: str) -> None:
    if missing := [name for name in names if find_spec(name) is None]:
        raise InputError(
            f"this run needs {', '.join(missing)}. Run: pip install {' '.join(missing)}"
        )


def choose_device(wanted: str | None) -> str:
    """A CUDA GPU if there is one, else the CPU, unless the user names a device."""
    if wanted == "cpu":
        return wanted
    import torch

    if wanted is None:
        return "cuda:0" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.zeros(1, device=wanted).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise InputError(f'--device "{wanted}" is not usable here ({reason}). Try cpu.') from None
    return "cpu" if device.type == "cpu" else str(device)
