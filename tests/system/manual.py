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


def save_programs(page, folder):
    """For a page of whole programs, each of which has its file's name in a first comment."""
    for program in snippets_of(page, "c") + snippets_of(page, "python"):
        (folder / program.split()[1]).write_text(program)


def transcripts_of(page):
    """The commands of each `console` snippet, as a script, and the lines shown as their output."""
    for snippet in snippets_of(page, "console"):
        lines = snippet.splitlines()
        script = "\n".join(line.removeprefix("$ ") for line in lines if line.startswith("$ "))
        yield script, [line for line in lines if not line.startswith("$ ")]
