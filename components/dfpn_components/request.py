"""What a caller asks for. The graph's parameters are its fields."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, PositiveFloat, PositiveInt

from dfpn_core import DEFAULT_FLOOR, DEFAULT_MARGIN
from dfpn_core.data.ingest.options import IngestOptions
from dfpn_core.evaluation.gate import GateSettings
from dfpn_core.recipe import Fraction

CLUSTER_RECIPES = ["dfpn-m", "dmffpn-r50"]


def _from_json(value: Any) -> Any:
    return IngestOptions.model_validate_json(value) if isinstance(value, str) else value


class Request(BaseModel):
    sources: list[str] = []
    recipes: list[str] = CLUSTER_RECIPES
    overrides: list[str] = []
    # A graph's parameter has 0 for the recipe's own length, and the reading options as JSON.
    minutes: Annotated[PositiveFloat | None, BeforeValidator(lambda given: given or None)] = None
    workers: PositiveInt = 1
    name: str = "dfpn"
    fresh: bool = False
    reading: Annotated[IngestOptions, BeforeValidator(_from_json)] = IngestOptions()
    floor: Fraction = DEFAULT_FLOOR
    margin: Fraction = DEFAULT_MARGIN

    @property
    def gate(self) -> GateSettings:
        return GateSettings(floor=self.floor, margin=self.margin)
