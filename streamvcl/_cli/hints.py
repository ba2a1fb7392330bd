"""The flags that settle what a column leaves open."""

from typing import NamedTuple, Self

from streamvcl._features.notation import STYLES, order_of
from streamvcl._features.readings import Reading, level
from streamvcl._shared.rows import Kind


class Hints(NamedTuple):
    decimal: str | None = None
    date_formats: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()

    @classmethod
    def checked(
        cls, decimal: str | None, formats: list[str] | None, missing: list[str] | None
    ) -> Self:
        if decimal not in (None, *STYLES[Kind.NUMBER]):
            raise ValueError(f"--decimal must be . or , and not {decimal!r}")
        if odd := [each for each in formats or () if "%" not in each]:
            raise ValueError(f"--date-format must be a pattern such as %d/%m/%Y, not {odd[0]!r}")
        return cls(decimal, tuple(formats or ()), tuple(missing or ()))

    def over(self, earlier: Self) -> Self:
        return type(self)(
            self.decimal or earlier.decimal,
            tuple(dict.fromkeys([*self.date_formats, *earlier.date_formats])),
            tuple(dict.fromkeys([*earlier.missing, *self.missing])),
        )

    def style(self, kind: Kind) -> str:
        if kind == Kind.NUMBER:
            return self.decimal or ""
        return next(filter(None, map(order_of, self.date_formats)), "")

    @property
    def missing_levels(self) -> set[float]:
        return {*map(level, self.missing)}

    def applied(self, reading: Reading) -> Reading:
        return reading._replace(missing=tuple(sorted({*reading.missing, *self.missing_levels})))
