"""What every table of the configuration file is built from."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from netselectd.units import parse_duration, parse_rate, parse_size


class Section(BaseModel):
    """A table of the file."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, validate_default=True, allow_inf_nan=False
    )


def setting(default: object, description: str, **limits: Any) -> Any:
    """A key, with its default as the file would spell it. The reference is made from these."""
    return Field(default, description=description, **limits)


def _written(parse: Callable[[str], float]) -> BeforeValidator:
    return BeforeValidator(lambda value: parse(value) if isinstance(value, str) else value)


Size = Annotated[int, _written(parse_size), Field(ge=0)]
Rate = Annotated[float, _written(parse_rate), Field(ge=0)]
Duration = Annotated[float, _written(parse_duration), Field(ge=0)]
