"""What the stand-ins for TensorRT and pycuda share: saying what to use for the parts they lack."""

from collections.abc import Mapping
from typing import ClassVar, NoReturn, Self


class UnsupportedError(AttributeError):
    """A part of TensorRT or pycuda that Octane lacks. To hasattr, it is simply absent."""


def unsupported(owner: str, name: str, alternatives: Mapping[str, str]) -> NoReturn:
    """Raises the alternative of the first key that is part of the name; "" is part of all."""
    if name.startswith("_"):
        raise AttributeError(f"{owner} has no attribute {name!r}")
    advice = next(advice for part, advice in alternatives.items() if part.lower() in name.lower())
    raise UnsupportedError(f"Octane has no {owner}.{name}: {advice}")


class StandIn:
    """An object that refuses to get or set what it lacks, and has nothing to free on exit."""

    _alternatives: ClassVar[Mapping[str, str]] = {
        "": "use octane.build, octane.load and Engine.run, or the octane command"
    }

    def __getattr__(self, name: str) -> NoReturn:
        unsupported(type(self).__name__, name, self._alternatives)

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and not hasattr(type(self), name):
            unsupported(type(self).__name__, name, self._alternatives)
        super().__setattr__(name, value)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass
