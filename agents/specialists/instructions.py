"""The built-in specialists' instructions, which are kept in files of their own."""

from pathlib import Path


def instructions(name: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{name}.md").read_text(encoding="utf-8").strip()
