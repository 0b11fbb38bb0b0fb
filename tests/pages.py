"""Read the code blocks of a Markdown page."""

import re


def blocks(page, language):
    """Return each block's file name, if it has one, and its text."""
    return re.findall(
        rf'^```{language}(?: title="(.*?)")?\n(.*?)^```', page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def write_files(page, folder):
    for name, text in blocks(page, r"\w+"):
        if name:
            (folder / name).write_text(text)
