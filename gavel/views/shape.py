"""The base of what `--json` prints and the API answers."""

from pydantic import BaseModel, ConfigDict


class Shape(BaseModel):
    model_config = ConfigDict(defer_build=True, use_attribute_docstrings=True)
