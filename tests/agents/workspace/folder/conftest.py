from support.folders import goal

__all__ = ["goal"]
