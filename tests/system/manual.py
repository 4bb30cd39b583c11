"""The snippets of the README and the manual, for tests to run."""

import re

from shell import ROOT


def snippets_of(page, language):
    snippets = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert snippets
    return snippets


def python_of(page):
    """A page's Python is one program, which checks its own results."""
    program = "\n".join(snippets_of(page, "python"))
    assert "assert" in program
    return program
