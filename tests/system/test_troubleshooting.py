"""Keeps docs/troubleshooting.md true."""

import re

from shell import ROOT


def test_every_message_on_the_page_is_in_the_source():
    paths = [path for top in ("src", "pmix", "collectives") for path in (ROOT / top).rglob("*.cpp")]
    source = re.sub(r'"\s*\n\s*"', "", "".join(path.read_text() for path in paths))
    first_cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/troubleshooting.md").read_text(), re.M)
    messages = re.findall("`(.*?)`", "".join(first_cells))
    assert len(messages) > 20
    assert [message for message in messages if message not in source] == []
