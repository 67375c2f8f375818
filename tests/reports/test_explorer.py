"""The page, in headless Chromium. support/red_run.py tells what is in it."""

import functools
import textwrap

import pytest
from selenium.webdriver.common.keys import Keys

from accel_harness.records.lines import CaseLine, Outcome, ResultLine
from support.browser import DESKTOP, PHONE, Page
from support.machine import T4
from support.records import write_record
from support.red_run import HOST_ONLY_LINE, NORM_BUG, TOO_SMALL, Job, harness

MASK_CASE = "tests/test_attention.py::TestAttention::test_padding_is_ignored[{}-sim-eager]"
NORM_CASE = "tests/test_norm.py::test_output_has_unit_rms[float16-cuda-compile]"
DASH = "\N{EN DASH}"


@pytest.fixture(params=[(DESKTOP, "light"), (PHONE, "dark")], ids=["desktop-light", "phone-dark"])
def visit(request, browser, red_run):
    size, theme = request.param
    return functools.partial(Page, browser, red_run / "page.html", size=size, theme=theme)


def page_of(browser, folder, address=""):
    harness(folder, "report", "out", "--html=page.html")
    return Page(browser, folder / "page.html", address)


def test_a_red_run_opens_on_its_causes(visit):
    page = visit()
    assert page.texts("#causes h3")[:4] == [
        "RuntimeError at lib/mask.py:5",
        "AssertionError at tests/test_norm.py:9",
        "ModuleNotFoundError at tests/test_export.py:1",
        "cuda (unmet): needs 80 GiB, and the device has 15 GiB",
    ]
    assert page.is_in_sight(".group .command")
    assert "60 cases on sim; passes on cpu and cuda" in page[".group"].text
    page[".group .all"].click()
    assert (page.range, page["#group"].text) == ("1-50 of 60 cases", "✕ RuntimeError at lib/mask.py:5")
    page.back()
    page[".group h3 a"].click()
    assert page.texts("#listing [aria-current] code") == ["    return where(x, scale)"]


def test_search_reads_names_failures_and_reasons(visit):
    page = visit("#view=results")
    page.press("/")
    for words, found in [("NOT close", "2 cases"), ("80 GiB long_", "1 case"), ("[59-", "3 cases")]:
        page.retype("#search", words)
        assert page.range == found
    page = visit("#view=causes&search=layer_7+bfloat16")
    assert page.texts("#causes h3") == ["NotImplementedError at lib/norm.py:1"]


def test_search_finds_a_name_as_the_grid_shows_it(visit):
    page = visit("#view=grid&search=test_padding_is_ignored[17]")
    assert [row[0].rpartition("::")[2] for row in page.rows("#grid")] == ["test_padding_is_ignored[17]"]


def test_a_search_narrows_a_causes_count_example_and_link(visit):
    page = visit("#view=causes&search=ignored[5")
    assert page.texts(".group .count, .group .open") == ["11", MASK_CASE.format(5)]
    assert page[".group .note"].text.startswith("The search finds 11 of 60 cases on sim")
    assert MASK_CASE.format(5) in page[".group .command"].text
    page[".group .all"].click()
    assert page.range == "11 cases"


def test_a_job_that_only_suppressed_a_failed_case_is_neither_counted_nor_searched(browser, tmp_path):
    gpu, laptop = Job("gpu", "cuda"), Job("laptop", "cpu")
    gpu.add("a.py::test_a", "failed", raised=NORM_BUG)
    laptop.add("a.py::test_a", "suppressed", reason=TOO_SMALL, backend="cuda")
    gpu.write(tmp_path)
    laptop.write(tmp_path)
    page = page_of(browser, tmp_path, "#view=results")
    assert [row[3] for row in page.rows("#results")] == ["gpu"]
    page["#search"].send_keys("80 GiB")
    assert page.range == "0 cases"
    page.choose("#job", "laptop")
    assert page.range == "1 case"


def test_back_and_reload_keep_the_scroll_position(browser, red_run):
    page = Page(browser, red_run / "page.html", "#view=results")
    position = "return document.querySelector('#results .scroller').scrollTop"
    page.scroll_to("#results tbody tr:nth-child(30)")
    before = page.run(position)
    page["#next"].click()
    assert page.run(position) == 0 < before
    page.back()
    assert page.run(position) == before
    page.scroll_to("#results tbody tr:nth-child(20)")
    before = page.run(position)
    page.wait_until(lambda: page.run("return history.state.scroll[1][1]") == before)
    browser.refresh()
    assert page.run(position) == before


@pytest.mark.parametrize(("view", "link"), [("results", "a"), ("grid", ".cell.bad")])
def test_closing_a_case_that_was_stepped_to_leads_to_its_page_and_row(visit, view, link):
    page = visit(f"#view={view}")
    page.scroll_to(f"#{view} tbody tr:last-child")
    page[f"#{view} tbody tr:last-child {link}"].click()
    page.press(Keys.ARROW_RIGHT, Keys.ESCAPE)
    page.wait_until(lambda: "case=" not in page.browser.current_url)
    assert page.range.startswith("51-")
    assert page.focused == page[f"#{view} tbody tr:first-child {link}"]


def test_the_dialog_shows_the_error_first_steps_and_copies(visit):
    page = visit("#view=results")
    page["#results tbody a"].click()
    assert page.is_in_sight("dialog .message")
    assert "two devices" in page["dialog .message"].text
    page["#next-case"].click()
    page.press(Keys.ARROW_RIGHT, Keys.ARROW_RIGHT, Keys.ARROW_LEFT)
    assert page.texts("#details-title, #position") == [MASK_CASE.format(2), "case 3 of 195"]
    page["dialog .copy"].click()
    page.wait_until(lambda: page.texts("dialog .copy") == ["Copied"])
    page["#close"].click()
    page["#search"].send_keys(Keys.CONTROL, "v")
    assert page["#search"].get_property("value") == f"pytest '{MASK_CASE.format(2)}' --harness-backends sim"


def test_a_failure_a_filtered_view_and_a_line_survive_reload_and_back(visit):
    page = visit("#view=results")
    page.choose("#backend", "cuda")
    page["#search"].send_keys("rms")
    page["#results tbody a"].click()
    page.browser.refresh()
    assert (page["dialog"].is_displayed(), page.texts("#details-title")) == (True, [NORM_CASE])
    page.back()
    assert (page["dialog"].is_displayed(), page["#search"].get_property("value"), page.range) == (
        False,
        "rms",
        "4 cases",
    )
    page.back()
    assert (page["#search"].get_property("value"), page.range) == ("", "1-50 of 66 cases")
    page.browser.get("about:blank")
    page.browser.back()
    assert (page["#backend"].get_property("value"), page.range) == ("cuda", "1-50 of 66 cases")

    page = visit("#view=source&file=lib/mask.py")
    page[f"#line-{HOST_ONLY_LINE} a"].click()
    page.browser.refresh()
    assert page.texts("#listing [aria-current] code") == ["    return x.numpy()"]
    assert page.is_in_sight("#listing [aria-current]")


def test_an_address_that_makes_no_sense_still_shows_the_page(visit):
    page = visit("#view=constructor&page=-3&sort=x&backend=tpu&case=gone&result=9&line=[")
    assert page.texts("#details-body") == ["This report has no such case."]
    page.press(Keys.ESCAPE)
    page.wait_until(lambda: "case=" not in page.browser.current_url)
    assert page.is_in_sight(".group h3")


def test_names_and_failing_cells_fit_and_the_frame_stays_in_sight(visit):
    page = visit("#view=grid")
    assert page["#grid tbody .name"].size["width"] > 300
    page.scroll_to("#grid tbody tr:nth-child(40)")
    assert page.run("return document.documentElement.scrollWidth <= innerWidth")
    for part in (".name", ".cell.good", ".cell.bad"):
        assert page.is_in_sight(f"#grid tbody tr:nth-child(40) {part}")
    if page.is_phone:  # each cell names its own column
        label = "return getComputedStyle(document.querySelector('.cell.bad'), '::after').content"
        assert "sim eager" in page.run(label)
    else:
        assert page.is_in_sight("#grid thead")
    assert page.is_in_sight("#next")
    page["#tab-results"].click()
    page.scroll_to("#results tbody tr:nth-child(40)")
    assert [page.is_in_sight(each) for each in ("#results thead", "#tab-grid", "#next")] == [True] * 3


def test_names_stay_in_sight_when_the_grid_scrolls_sideways(browser, tmp_path):
    job = Job("cpu", "cpu")
    for number in range(30):
        job.add("a.py::test_a", mode=f"mode{number:02}")
    job.write(tmp_path)
    page = page_of(browser, tmp_path)
    page.scroll_to("#grid td:last-child")
    assert page.run("return document.querySelector('#grid .scroller').scrollLeft") > 300
    assert page.is_in_sight("#grid tbody .name")


def test_the_grid_shows_all_that_fails_the_gate_first(visit):
    page = visit("#view=grid&page=2")
    names = [row[0].rpartition("::")[2] for row in page.rows("#grid")]
    assert names[10:] == [
        "test_output_has_unit_rms[float16]",
        "test_output_has_unit_rms[float32]",
        "tests/test_export.py",
        "test_long_context",
        "test_bfloat16",
        "test_allowed",
        "test_wavefront",
    ]
    cells = [page[f"#grid tbody tr:nth-child({row}) a"] for row in (11, 13, 14, 15, 16)]
    assert [cell.accessible_name for cell in cells] == [
        "cpu eager: allowed failure",
        "! error in collection",
        "cuda eager: suppressed, fails the gate",
        "sim eager: known failure",
        "cuda eager: suppressed",
    ]
    assert cells[2].value_of_css_property("color") != cells[4].value_of_css_property("color")


def test_source_counts_and_jumps_to_the_lines_that_no_gpu_reached(visit):
    page = visit("#view=source")
    assert page.texts("#files thead th") == ["File", "total", "cpu", "cuda", "No GPU", "Missed", "Unmeasured"]
    assert page.rows("#files")[0] == ["lib/mask.py", "88.89%", "88.89%", "66.67%", "2", "1", "2"]
    page["#files tbody a"].click()
    assert page.focused.text == "lib/mask.py"
    assert page["#jumps button"].text == "2 lines that no GPU reached ↓"
    for line in (3, HOST_ONLY_LINE, 3):
        page["#jumps button"].click()
        assert page[f"#line-{line}[aria-current] .remark"].text == "no GPU reached it"
        # Line 4 is 500 characters long.
        assert [page.is_in_sight(each) for each in (f"#line-{line} .remark", "#listing thead")] == [True] * 2


def test_the_files_can_be_searched_and_sorted(visit):
    page = visit("#view=source")
    for first in ("lib/mask.py", "lib/norm.py"):
        page["#files th:nth-child(4) button"].click()
        assert page.rows("#files")[0][0] == first
    page.press("/", "MASK")
    assert [row[0] for row in page.rows("#files")] == ["lib/mask.py"]


def test_a_backend_filter_and_totals_that_open_their_own_cases(visit):
    page = visit("#view=results")
    page.choose("#backend", "cuda")
    page.choose("#show", "failed")
    assert [row[2:4] for row in page.rows("#results")] == [["cuda compile", "cuda-torch2.6 and 1 more"]] * 2
    page["#chips .bad"].click()  # 62 cases failed, with 64 results
    assert (page.range, page["#backend"].get_property("value")) == ("1-50 of 62 cases", "")
    page["#chips [href$=allowed_failures]"].click()
    assert [(row[0], row[3]) for row in page.rows("#results")] == [("✕ allowed failure", "nightly")]


def test_run_time_sorts_the_slowest_first(visit):
    page = visit("#view=results&job=sim")
    page["#results th:last-child button"].send_keys(Keys.ENTER)
    assert page.rows("#results")[0][-1] == "124.0 ms"
    page.press(Keys.ENTER)
    assert page.rows("#results")[0][-1] == "0.0 ms"


def test_start_times_are_in_the_readers_time_zone(browser, red_run):
    browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kolkata"})
    page = Page(browser, red_run / "page.html", "#view=results&job=sim")
    browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": ""})
    assert page.texts("#results .start")[0] == "2027-01-15 13:30:00"  # 08:00 UTC


def test_jobs_say_which_runs_do_not_count(visit):
    page = visit("#view=jobs")
    assert [" ".join(text.split()) for text in page.texts("#jobs h2")] == [
        "cpu",
        "cpu replaced by a later run",
        "cuda",
        "cuda-torch2.6",
        "sim simulated",
        "nightly allowed to fail",
    ]
    assert "torch 2.6.0" in page["#jobs article:nth-of-type(4)"].text


def test_the_keyboard_reaches_the_first_failure_at_once_and_keeps_its_place(visit):
    page = visit()
    page.press(Keys.TAB, Keys.ENTER)
    assert page.texts("#details-title") == [MASK_CASE.format(0)]
    page.press(Keys.ARROW_RIGHT)
    assert page.texts("#details-title") == [NORM_CASE]  # the next cause

    page = visit("#view=grid")
    page["#tab-grid"].send_keys(Keys.ARROW_RIGHT)
    page["#next"].send_keys(Keys.ENTER * 5)
    assert (page.range, page.focused) == ("151-195 of 195 cases", page["#next"])
    link = page["#results tbody a"]
    link.send_keys(Keys.ENTER)
    page.press(Keys.ESCAPE)
    assert page.focused == link


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_axe_finds_no_violation(browser, red_run, axe, size, theme):
    page = Page(browser, red_run / "page.html", size=size, theme=theme)
    page.run(axe)
    check = """
        goTo(arguments[0]);
        const { violations } = await axe.run({ resultTypes: ["violations"], preload: false });
        return violations.flatMap((each) => each.nodes.map((node) => `${each.id}: ${node.html}`));
    """
    few = "&search=e+tests/test_n"  # every kind of cell, in a tenth of the rows
    for address in (
        "#view=causes",
        f"#view=grid{few}",
        "#view=grid&show=error",
        f"#view=results{few}",
        f"#view=results{few}&case={NORM_CASE}",
        "#view=source",
        "#view=source&file=lib/mask.py&line=3",
        "#view=jobs",
    ):
        assert page.run(check, address) == [], address
    page.run("document.querySelector('#theme').setAttribute('aria-pressed', 'maybe')")
    [planted] = page.run(check, "#view=jobs")  # so that silence above means something
    assert planted.startswith("aria-valid-attr-value")


def test_a_green_run_opens_on_the_grid_in_light_and_dark(browser, tmp_path):
    write_record(tmp_path / "out", {"a.py::test": "passed"})
    page = page_of(browser, tmp_path)
    before = page["body"].value_of_css_property("background-color")
    page["#theme"].click()
    page.browser.refresh()
    after = page["body"].value_of_css_property("background-color")
    page.run("localStorage.clear()")
    assert after != before
    assert (page["h1"].text, page.rows("#grid")) == ("Passed", [["a.py::test", "✓"]])


def test_a_run_that_is_red_with_no_failure_says_why(browser, tmp_path):
    write_record(tmp_path / "out", {"a.py::test": "passed"})
    (tmp_path / "out/empty.jsonl").touch()
    page = page_of(browser, tmp_path)
    assert (page["h1"].text, page["#causes"].text) == (
        "Failed",
        "No case failed. The problems above fail the gate.",
    )
    assert "empty.jsonl" in page["#remarks .bad"].text


def test_a_plain_test_shares_its_row_with_its_simcuda_case(browser, tmp_path):
    cpu, simcuda = Job("cpu", "cpu"), Job("simcuda", "simcuda")
    for own in ("cpu", "cuda"):  # the project's own parameter
        plain, simulated = f"a.py::test[{own}]", f"a.py::test[{own}-simcuda]"
        cpu.lines += [CaseLine(plain), ResultLine(plain, Outcome.PASSED, "cpu", True)]
        simcuda.lines += [
            CaseLine(simulated, ("simcuda",)),
            ResultLine(simulated, Outcome.PASSED, "simcuda", True),
        ]
    cpu.write(tmp_path)
    simcuda.write(tmp_path)
    rows = page_of(browser, tmp_path).rows("#grid")
    assert rows == [["a.py::test[cpu]", "✓", "✓"], ["a.py::test[cuda]", "✓", "✓"]]


def test_a_declared_backend_that_ran_no_plain_test_is_named(browser, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.harness]\nbackends = ["cpu", "cuda"]')
    cpu = Job("cpu", "cpu")
    cpu.lines += [CaseLine("a.py::test"), ResultLine("a.py::test", Outcome.PASSED, "cpu", True)]
    cpu.write(tmp_path)
    chips = page_of(browser, tmp_path).texts("#chips a")
    assert chips == ["1 passed", "no runner for cuda, so nothing ran there"]


def test_what_only_simcuda_ran_says_so(browser, tmp_path):
    (tmp_path / "lib.py").write_text("def f(x):\n    return x.cuda()\n")
    cpu, simcuda = Job("cpu", "cpu"), Job("simcuda", "simcuda")
    cpu.add("a.py::test_cpu")
    simcuda.add("a.py::test_gpu")
    cpu.write(tmp_path, {"lib.py": [1]})
    simcuda.write(tmp_path, {"lib.py": [1, 2]})
    page = page_of(browser, tmp_path, "#view=source&file=lib.py")
    assert page.texts("#line-2 .remark") == ["only simcuda reached it"]
    figures = "total 50.00%, cpu 50.00%, simcuda 100.00% (simcuda is simulated, and not in the total)"
    assert figures in page["#facts"].text
    assert figures in harness(tmp_path, "report", "out").out
    assert harness(tmp_path, "coverage", "out").out.endswith("simcuda is simulated, and not in the total\n")
    assert page.texts("#chips a") == ["2 passed", "1 ran only in simulation, on simcuda"]
    page["#chips a:last-child"].click()
    page["#results tbody a"].click()
    assert "simcuda is a simulation, and no real GPU ran it" in page["dialog"].text


KERNELS = """
    def scale(x):
        if x.type == "cuda":
            return "fused"
        return "slow"

    def kernel():  # harness: rocm
        return 0
"""


def test_source_with_no_real_gpu_says_so_and_tells_its_kinds_of_line_apart(browser, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.harness]\nbackends = ["cpu", "simcuda", "cuda"]')
    (tmp_path / "lib.py").write_text(textwrap.dedent(KERNELS).lstrip().replace("rocm", "cuda"))
    cpu, simcuda = Job("cpu", "cpu"), Job("simcuda", "simcuda")
    cpu.add("a.py::test_a")
    simcuda.add("a.py::test_a")
    cpu.write(tmp_path, {"lib.py": [1, 2, 4]})
    simcuda.write(tmp_path, {"lib.py": [1, 2, 3]})
    page = page_of(browser, tmp_path, "#view=source&file=lib.py")
    assert page["#gpu-note"].text.startswith("No real GPU ran")
    assert page.texts("#jumps button") == [
        "1 line that no simulator reached ↓",
        "1 line reached only in simulation ↓",
        "2 lines unmeasured ↓",
    ]
    assert [row[:2] for row in page.rows("#listing")[3::3]] == [["●", "○"], ["", "?"]]
    colours = {page[f"#line-{line} .remark"].value_of_css_property("color") for line in (3, 4, 7)}
    assert len(colours) == 3


def test_source_of_a_cpu_job_and_a_cuda_job_as_pytest_records_them(faked, browser):
    faked.declare('backends = ["cpu", "cuda", "rocm"]')
    faked.write("lib/__init__.py", KERNELS)
    faked.tests("import lib\ndef test_a(device): assert lib.scale(device)\ndef test_plain(): pass")
    faked.commit()
    measure = ("--cov=lib", "--cov-branch", "--harness-out=out")
    faked.pytest(*measure, "--harness-backends=cpu", "--harness-job=tests-cpu").passed()
    faked.machine.nvidia(T4)
    faked.pytest(*measure, "--harness-backends=cuda", "--harness-job=tests-cuda").passed()
    faked.harness("report", "out", "--html=page.html").passed()
    page = Page(browser, faked.path / "page.html", "#view=source")
    assert page.texts("#gpu-note") == []
    assert page.texts("#files thead th") == ["File", "total", "cpu", "cuda", "No GPU", "Unmeasured"]
    page["#files tbody a"].click()
    marks = [row[:2] for row in page.rows("#listing")]
    assert marks[:4] == [["●", "●"], ["◐", "◐"], ["○", "●"], ["●", "○"]]
    assert marks[6] == ["", ""]
    assert page.texts("#line-4 .remark, #line-7 .remark") == ["no GPU reached it", "unmeasured: needs rocm"]


BEFORE = """
    import os

    def test_plain(): pass
    def test_will_skip(): pass
    def test_old_bug(device): assert device.type == "cpu"
"""
AFTER = """
    import os, signal, torch
    tries = []

    def test_plain(): pass
    def test_will_skip():
        if os.environ.get("ON_GPU"): pytest.skip("too slow here")
    def test_old_bug(device): assert device.type == "cpu"
    def test_new_bug(device): raise KeyError("mask")
    @pytest.mark.flaky(reruns=1)
    def test_flaky():
        tries.append(1)
        assert len(tries) > 1 or not os.environ.get("ON_GPU")
    @requires_cuda
    def test_hangs(): os.kill(os.getpid(), signal.SIGTERM)
    @requires_cuda
    def test_never_begins(): pass
"""


def write_page_of_a_pull_request(faked):
    """Since its baseline, it has lost two tests on cuda, and gained a bug, a flake and a hang."""
    faked.machine.nvidia(T4)
    faked.declare('backends = ["cpu", "cuda", "rocm"]')
    faked.tests("def test_ignored(device): pass", "test_other.py")
    for tests, folder, more in [(BEFORE, "out-base", []), (AFTER, "out", ["--ignore=test_other.py"])]:
        faked.tests(tests)
        faked.commit()
        options = ("-ppytest_rerunfailures", f"--harness-out={folder}")
        faked.pytest(*options, "--harness-backends=cpu", "--harness-job=cpu")
        faked.pytest(*options, *more, "--harness-backends=cuda", "--harness-job=cuda", env={"ON_GPU": "1"})
    return faked.harness("report", "out", "--baseline=out-base", "--html=page.html", "--json").json


def test_the_page_shows_what_is_new_lost_flaky_or_hung_and_counts_as_the_verdict_does(faked, browser):
    report = write_page_of_a_pull_request(faked)
    page = Page(browser, faked.path / "page.html")
    titles = page.texts("#causes h3")
    assert "KeyError at test_it.py:11new" in titles
    assert "AssertionError at test_it.py:10" in titles
    assert "1 flaky failure from 1 cause" in page.texts("#causes h2")

    totals = page.texts("#chips a[href*=show]")
    assert all(total in report["verdict"] for total in totals)
    for position, total in enumerate(totals, start=1):
        page[f"#chips a:nth-child({position})"].click()
        assert page.range.split()[0] == total.split()[0], total
    assert sum("rocm" in chip for chip in page.texts("#chips a")) == 1

    page["#chips [href$=lost]"].click()
    assert sorted((row[0], row[2]) for row in page.rows("#results")) == [
        ("⊘ not run, fails the gate", "cuda eager"),
        ("⊘ skipped, fails the gate", "cuda eager"),
    ]
    page["#chips [href$=flaky]"].click()
    page["#results tbody a"].click()
    assert page.texts("dialog .pill") == ["✕ failed at first", "↻ flaky", "✓ passed"]
    assert "assert len(tries) > 1" in page["dialog .output"].text

    page = Page(browser, faked.path / "page.html", "#view=grid")
    cells = {row[0].partition("::")[2]: row[1:3] for row in page.rows("#grid")}
    assert [cells[name] for name in ("test_will_skip", "test_flaky")] == [["✓", "⊘"], ["✓", "↻"]]
    assert [cells[name][1] for name in ("test_hangs", "test_never_begins")] == ["■", "…"]
    page["#grid [title$='stopped']"].click()
    assert "test_it.py:17 in test_hangs" in page["dialog .output"].text
    page["#close"].click()
    page["#tab-jobs"].click()
    assert page.texts("#backends th")[-4:] == ["Used the device", "cpu", "cuda", "rocm"]


def test_a_case_that_the_change_cannot_reach_is_not_shown_as_a_pass(faked, browser):
    faked.machine.nvidia(T4)
    faked.declare('backends = "cuda"\nbackend.cuda.select = "changed"')
    faked.tests("import lib\ndef test_a(): lib.a()\ndef test_b(): lib.b()")
    measured = ("--cov=lib", "--harness-backends=cuda")
    for value, options in [
        (1, ["--harness-out=out-base"]),
        (2, ["--harness-out=out", "--harness-baseline=out-base"]),
    ]:
        faked.write("lib.py", f"def a():\n    return {value}\ndef b():\n    return 0\n")
        faked.commit()
        faked.pytest(*measured, *options).passed()
    faked.harness("report", "out", "--baseline=out-base", "--html=page.html")
    page = Page(browser, faked.path / "page.html", "#view=grid")
    assert sorted(page.rows("#grid")) == [["test_it.py::test_a", "✓"], ["test_it.py::test_b", "="]]
    [chip] = page.texts("#chips [href$=unaffected]")
    page["#chips [href$=unaffected]"].click()
    [row] = page.rows("#results")
    assert (chip[0], row[0], row[-2:]) == ("1", "= unaffected", ["", ""])
    assert "it passed in the baseline" in row[1]


def test_markup_in_users_text_is_shown_and_not_obeyed(browser, tmp_path):
    text = "<!--</script><img src=x onerror=alert(1)> &a=%41+#😀"
    write_record(tmp_path / "out", {f"a.py::test[{text}-cpu]": "failed"}, job=text, text=text + "\x00\ud800")
    (tmp_path / "out/<img src=y>.jsonl").touch()
    page = page_of(browser, tmp_path, "#view=jobs")
    page["#jobs a"].click()
    page["#tab-grid"].click()
    assert page.rows("#grid") == [[f"a.py::test[{text}]", "✕"]]
    page["#grid .cell"].click()
    page.browser.refresh()
    assert page.texts("#details-title") == [f"a.py::test[{text}-cpu]"]
    assert "<img src=y>.jsonl" in page.texts("#remarks")[0]
    assert page.texts("img") == []


def test_the_page_of_a_real_run(faked, browser):
    faked.machine.nvidia(T4)
    faked.declare('backends = ["cpu", "cuda", "rocm"]\nmodes = "eager"')
    faked.write("lib/__init__.py", "def f(kind):\n    if kind == 'cuda':\n        return '</script>'\n")
    faked.tests(
        "import lib\n@pytest.mark.parametrize('n', [1])\ndef test_a(device, mode, n): assert lib.f(device.type)"
    )
    faked.pytest("--cov=lib", "--harness-out=out", "--harness-job=laptop")
    faked.harness("report", "out", "--html=page.html").passed()
    page = Page(browser, faked.path / "page.html", "#view=grid")
    assert page["h1"].text == "Failed"
    assert page.rows("#grid") == [["test_it.py::test_a[1]", "✕", "✓", DASH]]
    assert page["#grid .cell.good"].accessible_name == "cuda eager: passed"
    page["#grid .cell.bad"].click()
    assert "AssertionError at test_it.py:5" in page["dialog"].text
    assert "assert None" in page["dialog .message"].text
    assert "pytest 'test_it.py::test_a[1-cpu-eager]' --harness-backends cpu" in page["dialog"].text
    page["#close"].click()
    page["#grid .cell.quiet"].click()
    assert "no AMD GPU found" in page["dialog"].text
    page["#close"].click()
    page["#tab-source"].click()
    page["#files a"].click()
    assert page.rows("#listing")[2] == ["○", "●", "3", "        return '</script>'"]
    assert page["#listing .keyword"].text == "def"
    page["#tab-jobs"].click()
    assert "1 x Tesla T4 (15 GiB, capability 7.5)" in page["#jobs"].text
