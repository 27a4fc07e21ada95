"""A run's trace as lines to read."""

from pydantic import BaseModel

_LEFT_OUT = {"kind", "bids", "messages", "tools", "shared", "delta", "product", "priced", "at"}


def _brief(value):
    if isinstance(value, BaseModel):
        fields = (f"{k}={_brief(v)}" for k, v in value if v and k not in _LEFT_OUT)
        return f"{type(value).__name__}({' '.join(fields)})"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_brief, value))}]"
    return " ".join(str(value).split())


def lines(trace):
    return [f"{at:8.3f} {who:<15} {about:<8} {_brief(what)}" for at, who, about, what in trace]
