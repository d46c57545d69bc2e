"""Loads the configuration file."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from netselectd.config import Config
from netselectd.errors import UserError
from netselectd.toml_file import DEFAULT_PATH, read_text


def load_config(path: Path | None) -> Config:
    """`None` stands for the default path, which may be absent."""
    try:
        return Config.model_validate(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path or DEFAULT_PATH}: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise UserError(f"{path or DEFAULT_PATH}: {key}: {first['msg']}") from None
