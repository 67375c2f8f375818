import json

import pytest

from support.events import pull_request, push

FILTERS = {
    "source": ["src/**", "!**.md"],
    "folder": ["src/cuda"],
    "python": ["**.py"],
    "top": ["*.md"],
    "not-docs": ["!docs/**", "!README.md"],
}


def planned(project, event):
    ran = project.harness("matrix", "--event", project.write("../event.json", json.dumps(event))).passed()
    return {job["name"] for job in ran.json["include"]} & set(FILTERS)


@pytest.fixture
def base(project):
    includes = [f'{{ name = "{name}", if-changed = {json.dumps(paths)} }}' for name, paths in FILTERS.items()]
    project.declare(f'backends = "cpu"\nci.include = [{", ".join(includes)}]')
    project.write("src/cuda/kernel.cu", "a kernel")
    return project.commit()


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ("src/a.py", {"source", "python", "not-docs"}),
        ("src/cuda/notes.md", {"folder", "not-docs"}),
        ("docs/deep/index.md", set()),
        ("README.md", {"top"}),
        ("libs/a/pyproject.toml", set(FILTERS)),
    ],
)
def test_a_pull_request_runs_the_jobs_whose_paths_it_changes(project, base, changed, expected):
    project.git("checkout", "-qb", "fix")
    project.write(changed, "new")
    head = project.commit()
    project.git("checkout", "-q", "main")
    project.write("src/cuda/later.py", "")  # not the pull request's change
    assert planned(project, pull_request(head=head, base=project.commit())) == expected


def test_a_file_that_moves_away_is_a_change(project, base):
    (project.path / "docs").mkdir()
    project.git("mv", "src/cuda/kernel.cu", "docs")
    assert "folder" in planned(project, pull_request(head=project.commit(), base=base))


def test_every_job_runs_on_a_push_and_where_git_cannot_say(project, base):
    assert planned(project, push()) == planned(project, pull_request(head=base)) == set(FILTERS)
