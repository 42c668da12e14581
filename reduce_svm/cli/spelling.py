"""The library's messages, with flags where they name Python's options."""

import re

from reduce_svm.cli.arguments import flags

_FLAGS = flags()
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = rf"True|False|\[(?:{_QUOTED}|\d+)\]|{_QUOTED}|\d[\d.e+-]*(?<!\.)|"
_ANY = "|".join(_FLAGS)
_NO_WORDS = "|".join(name for name in _FLAGS if "_" in name)
# Quotes are matched in order to be passed over, since they hold users' names and values.
_OPTION = re.compile(
    rf"^The '(?P<checked>{_ANY})' parameter(?: of \w+)?"
    rf"|^(?P<leading>{_ANY})(?=: | must )"
    rf"|(?<!\S)(?:(?P<set>{_ANY})=(?P<value>{_VALUE})|(?P<bare>{_NO_WORDS}))(?=[.,;]?(?:\s|$))"
    rf"|(?<!\w)(?:{_QUOTED})"
)


def with_flags(message: str) -> str:
    return _OPTION.sub(_respell, message)


def _respell(match: re.Match[str]) -> str:
    name = match["checked"] or match["leading"] or match["set"] or match["bare"]
    if name is None:
        return match[0]
    flag, value = _FLAGS[name], match["value"]
    if value == "False":
        return flag.replace("--", "--no-")
    return flag if value in (None, "", "True") else f"{flag} {value.strip('[]')}"
