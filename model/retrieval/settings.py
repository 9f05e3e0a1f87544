"""The `facts` table of the settings."""

from dataclasses import dataclass, field

from ...base.errors import KgebertError
from ...base.settings import Section, setting
from ..settings import DEFAULT_TEXT_ENCODER


@dataclass(frozen=True)
class FactSettings(Section):
    name = "facts"

    top: int = setting(5, low=1, high=1000)
    encoder: str = DEFAULT_TEXT_ENCODER  # ranks facts where there is no trained model
    wording: dict[str, str] = field(default_factory=dict)  # relation -> a template with {head} and {tail}

    def __post_init__(self) -> None:
        super().__post_init__()
        for relation, template in self.wording.items():
            if "{head}" not in template or "{tail}" not in template:
                raise KgebertError(
                    f"facts.wording.{relation} must hold {{head}} and {{tail}}, as in '{{head}} stars {{tail}}'"
                )
