"""Every `console` block in the docs is real output. `pytest -m slow --update-docs` redoes them."""

import re

import pytest

import jaxchin as jc
from jaxchin.cli.commands import COMMANDS
from tests.conftest import ROOT

BLOCK = re.compile(r"^```console\n\$ jaxchin ((?:.*\\\n)*.*)\n((?:.*\n)*?)```$", re.MULTILINE)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```console" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_commands_print_what_the_docs_show(page, jaxchin, request):
    def rerun(block):
        status, out, err = jaxchin(block[1].replace("\\\n", " "))
        assert status == 0, err
        return f"```console\n$ jaxchin {block[1]}\n{out}```"

    written = page.read_text()
    current, blocks = BLOCK.subn(rerun, written)
    assert blocks == written.count("```console")
    if request.config.getoption("--update-docs"):
        page.write_text(current)
    assert page.read_text() == current


def test_every_public_name_and_option_is_documented(jaxchin):
    names = (ROOT / "docs/api.md").read_text()
    assert [name for name in (*jc.__all__, *jc.plot.__all__) if f"`{name}" not in names] == []
    page = (ROOT / "docs/commands.md").read_text()
    for command in (command.__name__.lower() for command in COMMANDS):
        options = re.findall(r"^  (--[a-z-]+)", jaxchin(f"{command} --help").out, re.MULTILINE)
        assert [option for option in options if f"`{option}" not in page] == []


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in headings]
            assert not anchor or anchor in anchors, (page.name, target, anchor)
