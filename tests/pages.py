"""Read the code blocks of a Markdown page.

As a script, this runs the pages that it is given, and rewrites each `text` block with what the code before it printed.
"""

import contextlib
import io
import re
import sys
import tempfile
from pathlib import Path
from types import ModuleType

import pytest


def blocks(page, language):
    """Return each block's file name, if it has one, and its text."""
    pattern = rf'^```{language}(?: title="(.*?)")?\n(.*?)^```'
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def write_files(page, folder):
    for name, text in blocks(page, r"\w+"):
        if name:
            (folder / name).write_text(text)


def run(page):
    """Run a page's Python blocks in this folder. Return the page with fresh outputs, and the names that it defined."""
    write_files(page, Path.cwd())
    script = ModuleType("__main__")
    scope = vars(script)

    def run_block(match):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(match["code"], scope)
        if not match["output"]:
            return match[0]
        assert printed.getvalue(), f"{page.name} shows output for a block that prints nothing."
        return f"```python\n{match['code']}```\n\n```text\n{printed.getvalue()}```"

    pattern = r"^```python[^\n]*\n(?P<code>.*?)^```(?P<output>\n\n```text\n.*?^```)?"
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "__main__", script)  # Pickles look there for the page's classes.
        fresh_text = re.sub(pattern, run_block, page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)
    return fresh_text, scope


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
    for path in [Path(name).resolve() for name in sys.argv[1:]]:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            fresh_text, _ = run(path)
        path.write_text(fresh_text, encoding="utf-8")
