"""The ways in which a list counts."""

_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_MAX_LETTERED = 4000


def spelt(number: int, form: str) -> str:
    """`form` is one of Word's names, such as lowerRoman. Those of other scripts give digits."""
    text = f"{number:02}" if form == "decimalZero" else str(number)
    if form.endswith("Letter") and 0 < number < _MAX_LETTERED:
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif form.endswith("Roman") and 0 < number < _MAX_LETTERED:
        text = ""
        for letters, worth in _ROMAN.items():
            times, number = divmod(number, worth)
            text += letters * times
    return text.upper() if form.startswith("upper") else text
