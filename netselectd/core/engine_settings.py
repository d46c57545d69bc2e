"""The `[engine]` table."""

from typing import Literal

from netselectd.settings import Section, setting


class EngineSettings(Section):
    """How the link is chosen."""

    policy: Literal["block-ucb2", "ucb2", "block-ucb1", "priority"] = setting(
        "block-ucb2", "The selection policy."
    )
