"""The README's examples do what it says, and the manual's links lead somewhere."""

import re

import pytest

from support.project import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def readme_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[0].read_text(), re.DOTALL)


def assert_shown(console, output):
    """Each line of a console block, but for its commands, is part of the real output."""
    for line in console.splitlines():
        assert line.startswith("$ ") or line in output


def test_the_example_that_takes_a_device(project):
    project.declare('backends = ["cpu", "cuda"]')
    project.write("test_ops.py", readme_blocks("python")[1])
    assert_shown(readme_blocks("console")[3], project.pytest().passed().out)


def test_the_skipped_test_finds_its_bug_on_simcuda(project):
    project.write("test_flip.py", readme_blocks("python")[0])
    without = project.pytest(env={"CUDA_VISIBLE_DEVICES": "-1"}).passed()
    simulated = project.pytest("--harness-backends=simcuda")
    assert (without.closing_line, simulated.closing_line) == ("1 skipped", "1 failed")
    assert_shown(readme_blocks("console")[2], without.out + simulated.out)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
