"""Read the commands of a page of the manual, and check what they print."""

import re
import shlex


def toml_block(page):
    return re.search(r"```toml\n(.*?)```", page.read_text(), re.DOTALL)[1]


def steps(page):
    """Each command of the console blocks, with the lines shown after it."""
    for block in re.findall(r"```console\n(.*?)```", page.read_text(), re.DOTALL):
        for step in block.split("$ daqmon ")[1:]:
            words, *shown = step.splitlines()
            yield shlex.split(words), shown


def assert_shows(words, output, shown):
    """Assert that the output has the manual's lines. An ellipsis stands for anything, and a figure may differ."""
    for line in shown:
        pieces = (r"\s+".join(map(re.escape, piece.split())) for piece in line.split("..."))
        pattern = re.sub(r"(\\[-+])?\d+\\\.\d+", r"[-+]?[\\d.]+", ".*".join(pieces))
        assert re.search(pattern, output), f"{words} does not print {line!r}:\n{output}"
