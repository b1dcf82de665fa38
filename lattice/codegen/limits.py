"""How large an expression may be. Each limit lies well above real measurements, and is checked before compiling."""

from typing import NamedTuple

from lattice.errors import InvalidValueError


class Limit(NamedTuple):
    most: int
    what: str

    def check(self, count: int) -> None:
        if count > self.most:
            raise InvalidValueError(
                f"the expression is too large: it needs {count:,} {self.what}, and the limit is {self.most:,}. "
                "Evaluate part of it first with .eval() or .assign(), or ask for fewer components or results at a time."
            )


DEPTH = Limit(1024, "nested operations")
OPERANDS = Limit(1024, "fields, numbers and constant arrays")
STEPS = Limit(10_000, "operations, counting each under every shift")
READS = Limit(128, "fields, counting each under every shift")
COMPONENTS = Limit(65_536, "components in one site object")
TERMS = Limit(400_000, "real multiplications and additions a site")
BODY_STATEMENTS = Limit(20_000, "statements in a kernel's body")
STATEMENTS = Limit(30_000, "lines of generated code")
CELLS = Limit(10_000, "real numbers of a site at once")
RESULTS = Limit(1024, "results of one launch")
ARGUMENT_BYTES = Limit(32_000, "bytes of kernel arguments")
