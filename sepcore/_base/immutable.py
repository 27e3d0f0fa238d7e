"""The base of models: compiled tables and proofs stay valid because attributes never change."""

from __future__ import annotations

from typing import NoReturn


class Immutable:
    def _set(self, **attributes: object) -> None:
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(
            f"a {type(self).__name__} is immutable; build a new one instead of setting {name}"
        )

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a {type(self).__name__} is immutable; {name} cannot be deleted")
