"""Write api.md, beside this file, from the signatures and docstrings of fplab's public names."""

import inspect
import re
from pathlib import Path

import fplab as fp

PAGE = Path(__file__).with_name("api.md")
HEAD = """# API

`python docs/build_api.py` builds this page from the docstrings. Examples assume
`import numpy as np, fplab as fp`, and that the name being described is imported.
"""
#: Results that no user constructs, and that are not exported.
RESULTS = {"backward": "Backward", "reverse_kernel": "Kernel"}
MADE_BY_FPLAB = {"Solution", "Law", "Verdict", "Diagnosis", *RESULTS.values()}
#: Members that serve fplab's other modules, and may change.
INNER = {"clock", "coefficients", "floor", "frame", "having", "living", "observable"}
INNER |= {"score_field", "solve", "stated", "symbols", "unclocked"}


def _signature(thing):
    """Without annotations, which are mostly `Any` at the edge."""
    found = inspect.signature(thing)
    given = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(inspect.Signature(given))


def _text(thing):
    parts = (inspect.getdoc(thing) or "").split("\n\n")
    return "\n\n".join(f"```pycon\n{part}\n```" if part[:3] == ">>>" else part for part in parts)


def _members(kind):
    lines = []
    for name, member in vars(kind).items():
        if name[0] != "_" and inspect.isfunction(member) and name not in INNER:
            first = re.sub(r"\s+", " ", (inspect.getdoc(member) or "").split("\n\n")[0])
            lines.append(f"- `.{name}{_signature(member)}` {first}".rstrip())
    return "\n".join(lines)


def _entry(prefix, name, thing):
    plain = name in MADE_BY_FPLAB or (inspect.isclass(thing) and issubclass(thing, Exception))
    parts = [f"## {prefix}{name}", "" if plain else f"`{prefix}{name}{_signature(thing)}`"]
    parts += [_text(thing), _members(thing) if name in {*MADE_BY_FPLAB, "SDE"} else ""]
    if name in RESULTS:
        parts.append(_entry("", RESULTS[name], getattr(inspect.getmodule(thing), RESULTS[name])))
    return "\n\n".join(filter(None, parts))


def page():
    entries = [_entry("fp.", name, getattr(fp, name)) for name in sorted(fp.__all__, key=str.lower)]
    asserts = [name for name in vars(fp.testing) if name.startswith("assert_")]
    entries += [_entry("fp.testing.", name, getattr(fp.testing, name)) for name in asserts]
    return HEAD + "\n" + "\n\n".join(entries) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
