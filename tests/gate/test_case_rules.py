"""Which list a case goes on. support/records.py explains the notation."""

import pytest

from accel_harness.gate.lists import GateList
from support.plans import planned
from support.records import listed

NO_GPU = {"cpu": None, "cuda": "no-hardware"}
FAILS = {"ran_nowhere"}
FAILS_IF_STRICT = {"ran_nowhere", "skipped_everywhere", "deselected_everywhere"}

# Each row: what each backend's job recorded, the gate's options, and the lists.
ROWS = {
    "all is well": (
        {"cpu": "a=passed g[cuda]=harness", "cuda": "a=passed g[cuda]=passed"},
        {"plan": ["cpu", "cuda"]},
        {},
    ),
    "an expected failure ran": ({"cpu": "a=xfailed"}, {}, {}),
    "suppressed wherever it could run": ({"cuda": "g[cuda]=no:unmet"}, {}, {"ran_nowhere": "g[cuda]"}),
    "suppressed, but ran in another job": (
        {"cuda": "g{cuda,rocm}=no:unmet", "rocm": "g{cuda,rocm}=passed"},
        {},
        {},
    ),
    "no declared backend can run it": ({"cpu": "a=passed g{}=no:declared"}, {}, {"ran_nowhere": "g"}),
    "fell between shards": ({"cpu": "a=passed b=shard"}, {}, {"ran_nowhere": "b"}),
    "skipped in its shard": (
        {"cpu": "a=passed b=shard", "cuda": "a=passed b=skipped"},
        {},
        {"skipped_everywhere": "b"},
    ),
    "skipped": ({"cpu": "b=skipped a=skipped u.py=skipped"}, {}, {"skipped_everywhere": "a b u.py"}),
    "a module that another job collected": ({"cpu": "u.py=skipped", "cuda": "u.py::a=passed"}, {}, {}),
    "deselected": ({"cpu": "a=passed b=user c[cpu]=user"}, {}, {"deselected_everywhere": "b c[cpu]"}),
    "in no suite": (
        {"cpu": "a=passed"},
        {"files_in_no_suite": [(".", "u.py")]},
        {"deselected_everywhere": "u.py"},
    ),
    "no runner": ({"cpu": "a=passed g[cuda]=harness"}, {}, {"no_runner": "g[cuda]"}),
    "no runner in the plan": (
        {"cpu": "a=passed g[cuda]=no:no-hardware"},
        {"plan": ["cpu"]},
        {"no_runner": "g[cuda]"},
    ),
    "a deferred job of another package": (
        {"cpu": "a=passed g[sim]=harness"},
        {"plan": ["cpu"], "deferred": [planned("sim", "sim", "other")]},
        {"no_runner": "g[sim]"},
    ),
    "a runner for its package": (
        {"sim": "h[sim]=passed g[sim]=no:unmet"},
        {"plan": [planned("sim", "sim", ".")]},
        {"ran_nowhere": "g[sim]"},
    ),
    "a plain test where only sim ran": ({"sim": "a=harness b[sim]=passed"}, {}, {"no_runner": "a"}),
    "a plain test that the GPU job leaves to cpu": (
        {"cuda": "a=harness g[cuda]=passed"},
        {},
        {"deselected_everywhere": "a"},
    ),
    "the same, beside sim": (
        {"sim": "a=harness b[sim]=passed", "cuda": "a=harness g[cuda]=passed"},
        {},
        {"deselected_everywhere": "a"},
    ),
    "a plain test that simcuda could have run": (
        {"simcuda": "a=harness g[simcuda]=passed"},
        {},
        {"deselected_everywhere": "a", "simulated_only": "g[simcuda]"},
    ),
    "deferred": (
        {"cpu": "a=passed g[cuda]=harness"},
        {"plan": ["cpu"], "deferred": ["cuda"]},
        {"deferred": "g[cuda]"},
    ),
    "the deferred backend may meet its needs": (
        {"cuda": "h[cuda]=passed g{cuda,rocm}=no:unmet:cuda"},
        {"plan": ["cuda"], "deferred": ["rocm"]},
        {"deferred": "g"},
    ),
    "a deferred job of a backend that ran": (
        {"cuda": "h[cuda]=passed g[cuda]=no:unmet"},
        {"plan": ["cuda"], "deferred": ["big:cuda"]},
        {"ran_nowhere": "g[cuda]"},
    ),
    "suppress_on": ({"cuda": "g[cuda]=no:declared"}, {}, {"allowed": "g[cuda]"}),
    "suppress_on one of its two backends": (
        {"cuda": "g{cuda,rocm}=no:declared:cuda", "rocm": "g{cuda,rocm}=no:unmet:rocm"},
        {},
        {"ran_nowhere": "g"},
    ),
    "passed without allocating": (
        {"cuda": "g[cuda]=used h[cuda]=unused a=unused"},
        {},
        {"unused_device": "h[cuda]"},
    ),
    "allocated on one of its GPUs": (
        {"cuda": "g[cuda]=used h{cuda,rocm}=unused", "rocm": "h{cuda,rocm}=used"},
        {},
        {},
    ),
    "passed without allocating, and skipped on its other GPU": (
        {"cuda": "g[cuda]=used h{cuda,rocm}=unused", "rocm": "i[rocm]=used h{cuda,rocm}=skipped"},
        {},
        {"unused_device": "h"},
    ),
    "only a GPU need allocate": ({"cpu": "a[cpu]=unused", "sim": "a[sim]=unused"}, {}, {}),
    "sim's limit, and passed on cpu": (
        {"cpu": "p=passed a[x-cpu]=passed", "sim": "b[sim]=passed a[x-sim]=limit"},
        {},
        {"at_limit": "a[x-sim]"},
    ),
    "sim's limit, and only other parameters passed": (
        {"cpu": "a[y-cpu]=passed a[x-cpu]=no:declared", "sim": "b[sim]=passed a[x-sim]=limit"},
        {},
        {"skipped_everywhere": "a[x-sim]", "allowed": "a[x-cpu]", "at_limit": "a[x-sim]"},
    ),
    "sim's only case is at its limit": (
        {"cpu": "a[cpu]=passed", "sim": "a[sim]=limit"},
        {},
        {"at_limit": "a[sim]"},
    ),
    "the limits of both simulators": (
        {"sim": "a{sim,simcuda}=limit", "simcuda": "a{sim,simcuda}=limit"},
        {},
        {"skipped_everywhere": "a", "at_limit": "a"},
    ),
    "the same, and passed on cpu": (
        {"cpu": "a[cpu]=passed", "sim": "a[sim]{sim,simcuda}=limit", "simcuda": "a[sim]{sim,simcuda}=limit"},
        {},
        {"at_limit": "a[sim]"},
    ),
    "the test's own skip on sim": (
        {"cpu": "a[cpu]=passed", "sim": "b[sim]=passed a[sim]=skipped"},
        {},
        {"skipped_everywhere": "a[sim]"},
    ),
    "required, with no runner": (
        {"cpu": "a=passed g[cuda]=harness h[xpu]=harness"},
        {"require": ["cuda"]},
        {"ran_nowhere": "g[cuda]", "no_runner": "h[xpu]"},
    ),
    "required, and deferred": (
        {"cpu": "a=passed g[cuda]=harness"},
        {"plan": ["cpu"], "deferred": ["cuda"], "require": ["cuda"]},
        {"ran_nowhere": "g[cuda]"},
    ),
    "required, and skipped": (
        {"cuda": "g[cuda]=passed h[cuda]=skipped a=skipped"},
        {"require": ["cuda"]},
        {"ran_nowhere": "h[cuda]", "skipped_everywhere": "a"},
    ),
    "plain tests are cpu's": ({"cpu": "a=passed b=skipped"}, {"require": ["cpu"]}, {"ran_nowhere": "b"}),
    "required, but allowed": (
        {"cpu": "a=passed g[cuda]=harness"},
        {"require": ["cuda"], "allow_unrun": ["*g*"]},
        {"allowed": "g[cuda]"},
    ),
    "a hand-written CUDA test on simcuda": (
        {"cpu": "a=passed g=skipped", "simcuda": "a=passed g=passed"},
        {},
        {"simulated_only": "g"},
    ),
    "the same, with cuda deferred": (
        {"cpu": "a=passed g=skipped", "simcuda": "a=passed g=passed"},
        {"plan": ["cpu", "simcuda"], "deferred": ["cuda"]},
        {"simulated_only": "g"},
    ),
    "the same, and a real GPU ran it": (
        {"cpu": "g=skipped", "simcuda": "g=passed", "cuda": "g=passed"},
        {},
        {},
    ),
    "the same, and a real GPU skipped it": (
        {"cpu": "g=skipped", "simcuda": "g=passed", "cuda": "a=passed g=skipped"},
        {},
        {"skipped_everywhere": "g"},
    ),
    "the same, with cuda required": (
        {"cpu": "g=skipped h[cuda]=no:declared", "simcuda": "g=passed"},
        {"require": ["cuda"]},
        {"ran_nowhere": "g", "allowed": "h[cuda]"},
    ),
    "a marked test on simcuda": (
        {"cpu": "a=passed g{cuda,simcuda}=harness", "simcuda": "g{cuda,simcuda}=passed"},
        {},
        {"simulated_only": "g"},
    ),
    "the same, and the real GPU was too small": (
        {"cuda": "g{cuda,simcuda}=no:unmet:cuda", "simcuda": "g{cuda,simcuda}=passed"},
        {},
        {"ran_nowhere": "g"},
    ),
    "the same, and it is kept off the real GPU": (
        {"cuda": "g{cuda,simcuda}=no:declared:cuda", "simcuda": "g{cuda,simcuda}=passed"},
        {},
        {"allowed": "g"},
    ),
    "simcuda's case does not stand in for cuda's": (
        {"simcuda": "g[cuda]=harness g[simcuda]=passed"},
        {},
        {"no_runner": "g[cuda]", "simulated_only": "g[simcuda]"},
    ),
    "nor where a real job ran": (
        {"cuda": "g[cuda]=no:unmet", "simcuda": "g[simcuda]=passed"},
        {},
        {"ran_nowhere": "g[cuda]"},
    ),
    "a test that cpu ran too is not simulated only": (
        {"cpu": "a[cpu]=passed", "simcuda": "a[simcuda]=passed"},
        {},
        {},
    ),
    "sim is no hardware either": (
        {"sim": "a[sim]=passed", "simcuda": "a[simcuda]=passed"},
        {},
        {"simulated_only": "a[simcuda]"},
    ),
    "simcuda's limits": (
        {"simcuda": "a=passed g[simcuda]=limit h[simcuda]=no:unmet i{cuda,simcuda}=limit"},
        {},
        {"no_runner": "i", "at_limit": "g[simcuda] h[simcuda] i", "simulated_only": "a"},
    ),
    "a plain test at simcuda's limit": (
        {"cpu": "a=passed g=skipped", "simcuda": "a=passed g=limit"},
        {},
        {"skipped_everywhere": "g", "at_limit": "g"},
    ),
    "the same, and cpu passed it": ({"cpu": "a=passed", "simcuda": "a=limit"}, {}, {"at_limit": "a"}),
    "a known failure in set-up": ({"cuda": "a=used b=known-in-setup g[cuda]=used"}, {}, {}),
    "the same on simcuda, where it answers only for simcuda": (
        {"simcuda": "a=passed g[simcuda]=known-in-setup h{cuda,simcuda}=known-in-setup"},
        {},
        {"no_runner": "h", "simulated_only": "a"},
    ),
    "the same, and the real GPU could not run it": (
        {
            "cuda": "a=used g{cuda,simcuda}=no:unmet:cuda",
            "simcuda": "a=passed g{cuda,simcuda}=known-in-setup",
        },
        {},
        {"ran_nowhere": "g"},
    ),
    "a conflict excuses only the simulator": (
        {"cuda": "h[cuda]=used g{cuda,simcuda}=no:conflict"},
        {},
        {"ran_nowhere": "g"},
    ),
    "a conflict, and simcuda left it out": (
        {"cpu": "a=passed g[simcuda]=no:conflict", "simcuda": "a=passed g[simcuda]=user"},
        {},
        {"deselected_everywhere": "g[simcuda]"},
    ),
}


@pytest.mark.parametrize(("jobs", "options", "lists"), ROWS.values(), ids=ROWS)
def test_the_list_and_the_verdict(runs, jobs, options, lists):
    for backend, cases in jobs.items():
        runs.run(backend, f"{cases} busy[{backend}]=used")  # so that no job is idle, which has its own tests
    verdict = runs.gate(**options)
    verdict.lists[GateList.SIMULATED_ONLY] = [
        n for n in verdict.lists[GateList.SIMULATED_ONLY] if "busy" not in n
    ]
    assert (listed(verdict), verdict.problems) == (lists, [])
    assert verdict.ok == FAILS.isdisjoint(lists)
    assert runs.gate(strict=True, **options).ok == FAILS_IF_STRICT.isdisjoint(lists)


@pytest.mark.parametrize(
    ("cases", "hardware", "lists"),
    [
        ("a=passed b=shard", None, {"ran_nowhere": "b"}),
        ("a=user", None, {"deselected_everywhere": "a"}),
        ("a=skipped", None, {"skipped_everywhere": "a"}),
        (
            "a[cpu]=user g[cuda]=user a[sim]=user",
            None,
            {"deselected_everywhere": "a[cpu]", "no_runner": "a[sim] g[cuda]"},
        ),
        ("a=passed g[cuda]=no:no-hardware", NO_GPU, {"no_runner": "g[cuda]"}),
        ("a=passed g[cuda]=no:unmet", {"cuda": None}, {"ran_nowhere": "g[cuda]"}),
        ("a=passed b[cpu]=no:no-torch", {"cpu": "no-torch"}, {"no_runner": "b[cpu]"}),
        ("a=passed g[simcuda]=no:conflict", {"simcuda": None}, {"no_runner": "g[simcuda]"}),
    ],
)
@pytest.mark.parametrize("backends", [("cpu", "sim", "cuda"), ("cpu",)])
def test_a_run_that_names_no_backend(runs, cases, hardware, lists, backends):
    runs.run(None, cases, hardware=hardware, backends=backends)
    assert listed(runs.gate()) == lists


@pytest.mark.parametrize(
    ("what", "kind"),
    [("shard", "ran_nowhere"), ("user", "deselected_everywhere"), ("skipped", "skipped_everywhere")],
)
def test_a_plain_test_always_has_a_runner(runs, what, kind):
    runs.run(None, f"a={what}", backends=("cuda",))
    assert listed(runs.gate()) == {kind: "a"}


def test_naming_one_backend_makes_no_runner_of_cpu(runs):
    runs.run("sim", "a[sim]=passed a[cpu]=harness", backends=("cpu", "sim"))
    assert listed(runs.gate(strict=True)) == {"no_runner": "a[cpu]"}


def test_a_conflict_is_not_held_against_a_run_that_named_both(runs):
    runs.run("cpu", "a=passed g[simcuda]=no:conflict", named=("cpu", "simcuda"))
    verdict = runs.gate(strict=True)
    assert (verdict.ok, listed(verdict)) == (True, {"no_runner": "g[simcuda]"})


def test_a_real_gpu_that_is_named_is_not_excused_by_a_conflict(runs):
    runs.run("cuda", "a=passed g[cuda]=no:conflict")
    assert not runs.gate().ok


@pytest.mark.parametrize(
    ("entry", "allowed"),
    [
        ("*::g[cuda]", "g[cuda]"),
        ("./t.py::g[cuda]", "g[cuda]"),
        ("t.py::g", None),
        ("t.py::?[cuda]", None),
        ("t.py::g[cuda]::", None),
        ("u.py::*", "u.py"),
        ("u.py", "u.py"),
        ({"backend": "cuda"}, "g[cuda] h[cuda]"),
        ({"backend": "rocm"}, None),
        ({"unmet": "memory"}, "g[cuda]"),
        ({"unmet": "memory", "backend": "cuda"}, "g[cuda]"),
        ({"unmet": "memory", "backend": "rocm"}, None),
        ({"unmet": "devices"}, None),
    ],
)
def test_allow_unrun(runs, entry, allowed):
    runs.run("cuda", "a[cuda]=used g[cuda]=no:unmet h[cuda]=skipped p=skipped u.py=skipped")
    verdict = runs.gate(allow_unrun=[entry])
    assert listed(verdict).get("allowed") == allowed
    assert any("matches no unrun case" in each for each in verdict.warnings) == (not allowed)


def test_a_required_backend_with_no_case_at_all(runs):
    runs.run("cpu", "a=passed")
    assert runs.gate(require=["cuda"]).problems == ["cuda is required, but no record holds a case of it"]
    runs.run("cuda", "a=used")
    assert runs.gate(require=["cuda", "cpu"]).ok


def test_known_failures_pass(runs):
    runs.run("sim", "a[sim]=known b[sim]=xfailed")
    verdict = runs.gate(strict=True)
    assert (verdict.ok, verdict.counts["xfailed"]) == (True, 2)


@pytest.mark.parametrize("bad", ["a=failed", "a=error", "a=uncalled", "u.py=error"])
def test_a_bad_case_fails_the_gate_by_itself_and_is_on_no_list(runs, bad):
    runs.run("cpu", f"{bad} b=passed c=skipped")
    verdict = runs.gate()
    assert (verdict.ok, verdict.problems, listed(verdict)) == (False, [], {"skipped_everywhere": "c"})
