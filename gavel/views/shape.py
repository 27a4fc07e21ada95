"""The base of what `--json` prints and the API answers.

A client reads these from servers that are newer than itself. So an enumerated field also admits any
text, and code that reads one has a way for the values that it does not know.
"""

from pydantic import BaseModel, ConfigDict


class Shape(BaseModel):
    model_config = ConfigDict(defer_build=True, use_attribute_docstrings=True)
