"""The rules' page, and the rules as a user meets them."""

import re
import sys

import pytest

from accel_harness.sim.cuda_rules import rules
from support.project import REPOSITORY


def test_the_page_gives_each_rule_with_its_source():
    page = (REPOSITORY / "docs" / "cuda-rules.md").read_text(encoding="utf-8").replace("`", "")
    documented = dict(re.findall(r"^\| ([a-z0-9-]+) \|.*\| (.+) \|$", page, re.MULTILINE))
    sources = {rule.name: rule.source for rule in vars(rules).values() if isinstance(rule, rules.Rule)}
    assert {name: documented.get(name) for name in sources} == sources


@pytest.mark.skipif(sys.platform != "linux", reason="simcuda needs Linux")
def test_the_option_turns_perturbation_on_and_a_failure_says_so(project):
    project.tests("""
        import torch

        def test_empty(device):
            assert torch.empty(2, device=device).tolist() == [0, 0]

        def test_integers(device):
            x = torch.ones(2, 2, dtype=torch.int64, device=device)
            x @ x
    """)
    ran = project.pytest("--harness-backends=simcuda", "--harness-perturb", "--tb=short")
    assert ran.cases("failed") == ["test_empty[simcuda]", "test_integers[simcuda]"], ran
    assert "assert [nan, nan] == [0, 0]" in ran.out
    assert "Perturbation was on" in ran.out
    assert re.search(r"x @ x\nE +NotImplementedError: \"addmm_cuda\" not implemented for 'Long'", ran.out), (
        ran
    )


@pytest.mark.skipif(
    sys.platform != "linux" or sys.version_info < (3, 11), reason="needs Linux and Python 3.11"
)
def test_the_debugger_opens_in_the_users_frame(project):
    project.write("commands", "p x.device\nquit\n")
    project.tests("""
        import torch

        def test_it():
            x = torch.ones(3).cuda()
            x + torch.ones(3)
    """)
    ran = project.run("sh", "-c", f"{sys.executable} -m pytest --pdb --harness-backends simcuda < commands")
    assert "(Pdb) device(type='cuda', index=0)" in ran.out, ran
