"""Whether two spellings name the same unit."""

import re
from collections import Counter

_SPELLINGS = {
    "m": "meter metre",
    "km": "kilometer kilometre",
    "cm": "centimeter centimetre",
    "mm": "millimeter millimetre",
    "ft": "foot feet international_foot international_feet",
    "ftUS": "us_survey_foot us_survey_feet foot_us us_ft ftus",
    "s": "sec second",
    "min": "minute",
    "h": "hr hour",
    "d": "day",
    "g": "gram",
    "kg": "kilogram",
    "W": "watt",
    "Pa": "pascal pa",
    "hPa": "hectopascal hpa millibar mbar mb",
    "nT": "nanotesla nt gamma",
    "mGal": "milligal mgal",
    "K": "kelvin degk deg_k degree_k degrees_k degree_kelvin degrees_kelvin",
    "degC": "°c celsius degc deg_c degree_c degrees_c degreec degree_celsius degrees_celsius",
    "degF": "°f fahrenheit degf deg_f degree_f degrees_f degree_fahrenheit degrees_fahrenheit",
    "%": "percent",
    # East and north say which way an axis runs, and not how long a degree is.
    "deg": "° deg degree degree_east degrees_east degree_e degrees_e degreee degreese "
    "degree_north degrees_north degree_n degrees_n degreen degreesn",
}
_SYMBOLS = {word: symbol for symbol, words in _SPELLINGS.items() for word in words.split()}
_FACTOR = re.compile(r"(/|\bper\b)?\s*([^\W\d]+|°\w?|%|\d[\d.e+-]*)(?:\^|\*\*)?([-+]?\d+)?")


def same_unit(first: str, second: str) -> bool:
    """``m/s`` is ``metres second-1``; but nothing is converted, so ``km`` is not ``1000 m``."""
    return first == second or _powers(first) == _powers(second)


def _symbol(word: str) -> str | None:
    word = word.casefold()
    return _SYMBOLS.get(word) or _SYMBOLS.get(word.removesuffix("s"))


def _powers(unit: str) -> dict[str, int]:
    unit = unit.strip().translate(str.maketrans("²³¹⁻", "231-"))
    if whole := _symbol(re.sub(r"[\s-]+", "_", unit)):
        return {whole: 1}
    powers: Counter[str] = Counter()
    for divides, word, power in _FACTOR.findall(unit):
        powers[_symbol(word) or word] += int(power or 1) * (-1 if divides else 1)
    return {symbol: power for symbol, power in powers.items() if power and symbol != "1"}
