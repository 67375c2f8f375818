"""Write the declaration, the noxfile, the workflow and codecov.yml."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from accel_harness.ci.plan import plan
from accel_harness.ci.remarks import remarks
from accel_harness.commands.output import print_json, say, write_file
from accel_harness.config.declaration import Config, load_config, parse_config
from accel_harness.device_switch import steps_to_set, sure_switch
from accel_harness.hardware.registry import lookup_backend
from accel_harness.records.checkout import Checkout
from accel_harness.scaffold import codecov, declaration, gitignore, noxfile, workflow
from accel_harness.scaffold.change import Change
from accel_harness.scaffold.layout import RUNNING_PYTHON, USUAL_BACKENDS, Layout, look_at
from accel_harness.sessions.session_names import free_name
from accel_harness.text import one_line, printable, without_credentials


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and exit 1 if a file has drifted"
    )


def run(args: argparse.Namespace) -> int:
    """Work out every change first, so that nothing is written for a declaration that cannot work."""
    config = load_config(Path.cwd().resolve())
    layout = None
    ignored = None
    if config.declared:
        declared = declaration.with_install(config)
    else:
        layout = look_at(config.root)
        declared = declaration.first(config, layout)
        ignored = gitignore.change(config.root)
    if declared and declared.content:
        config = parse_config(declared.path, declared.content)
    plan(config)
    possible = (declared, noxfile.change(config), workflow.change(config), codecov.change(config), ignored)
    changes = [change for change in possible if change]

    if not args.check:
        for change in changes:
            if change.content is not None:
                write_file(change.path, change.content)
    if args.json:
        _print_json(config, changes, layout, check=args.check)
    else:
        _print_text(config, changes, layout, check=args.check)
    if args.check:
        return 1 if changes else 0
    if layout:
        say(*_about_the_project(layout))
    say(*remarks(config), *_about_the_workflow(config), *_ignored_files(config, changes))
    return 0


def _print_json(config: Config, changes: Sequence[Change], layout: Layout | None, *, check: bool) -> None:
    result: dict[str, object] = {
        "files": {_name(config, change): _state(change, check) for change in changes}
    }
    if layout:
        result["found"] = {package.folder: asdict(package.dependencies) for package in layout.packages}
    print_json(result)


def _print_text(config: Config, changes: Sequence[Change], layout: Layout | None, *, check: bool) -> None:
    for change in changes:
        line = one_line(f"{_name(config, change)}: {_state(change, check)}")
        if change.advice:
            line += f", because {printable(change.advice)}"
        print(line)
    if not changes:
        print("All files are in step.")
    elif check:
        print("Run `harness init` to bring them in step.")
    else:
        if layout:
            _print_findings(layout)
            _print_switches(config, layout)
        _print_next_steps(config, layout)


def _print_findings(layout: Layout) -> None:
    print()
    for package in layout.packages:
        whose = f"the tests of {package.folder}" if layout.is_monorepo else "the tests"
        doubt = " so far; see the warning below" if package.trouble else ""
        print(one_line(f"Found for {whose}: {package.dependencies}{doubt}"))
        if package.other_extras:
            print(one_line(f"Other extras, which are not installed: {', '.join(package.other_extras)}"))
    print("If they need more, say so with `extras`, `groups` and `requirements` in [tool.harness.ci].")
    if layout.tested_pythons:
        print(f"Your workflows test Python {', '.join(layout.tested_pythons)}, and so will these jobs.")
    for folder in layout.left_out:
        print(one_line(f"{folder} is left out of `packages`: it has no tests."))
    for name in USUAL_BACKENDS:
        if not layout.allows(name):
            oldest = ".".join(map(str, lookup_backend(name).oldest_torch))
            print(f"{name} is left out: it needs torch {oldest} or newer, and the project pins an older one.")
    if "sim" in layout.backends and not layout.takes_device:
        print("sim is declared because simcuda cannot run here. It runs only tests that take `device`.")


def _print_switches(config: Config, layout: Layout) -> None:
    simulated_or_real = "simcuda" if "simcuda" in config.backends else "cuda"
    for package in layout.packages:
        if switch := sure_switch(package.switches):
            print(f"An `override` sets the suite's {switch.kind.value} {switch.name} for the GPU jobs.")
        elif steps := steps_to_set(config, package.switches, simulated_or_real, package.folder):
            print(f"\n{steps.rstrip()}")


def _print_next_steps(config: Config, layout: Layout | None) -> None:
    backends = [name for name in config.backends if _is_first_step(name, layout)] or list(config.backends[:1])
    taken = noxfile.own_sessions(config)
    sessions = [free_name(name, taken) for name in (*(f"tests-{name}" for name in backends), "report")]
    command = f"nox -s {' '.join(sessions)}"
    if layout and layout.python and layout.python != RUNNING_PYTHON:
        command += f" --force-python {layout.python}"
    print("\nNext:")
    print(f"  {command}    run the tests here, and see what ran")
    for name in config.backends:
        backend = lookup_backend(name)
        if backend.simulates and name not in backends:
            session = f"nox -s {free_name(f'tests-{name}', taken)}"
            print(f"  {session:{len(command)}}    run the {backend.simulates} tests on simulated GPUs")
    print(f"  {'harness matrix':{len(command)}}    list the CI jobs")
    print('  commit these files, and make "Verdict" the one required check')


def _is_first_step(name: str, layout: Layout | None) -> bool:
    """Whether the backend is known to run on this machine."""
    backend = lookup_backend(name)
    if backend.builds_code:
        return layout is not None and layout.simcuda_runs_here
    return not backend.needs_runner


def _name(config: Config, change: Change) -> str:
    return change.path.relative_to(config.root).as_posix()


def _state(change: Change, check: bool) -> str:
    if check:
        return "drifted"
    if change.content is None:
        return "left alone"
    return "written"


def _ignored_files(config: Config, changes: Sequence[Change]) -> list[str]:
    names = [_name(config, change) for change in changes]
    ignored = filter(Checkout(config.root).ignores, names)
    return [f"warning: git ignores {name}; add it with `git add --force`" for name in ignored]


def _about_the_project(layout: Layout) -> Iterator[str]:
    if not any(package.uses_torch for package in layout.packages):
        yield (
            "warning: this project does not seem to use torch: it neither requires nor imports it. "
            'The harness is for tests that do. If yours do not, set backends = ["cpu"], since a GPU job '
            "that never uses its device fails"
        )
    for package in layout.packages:
        if package.trouble:
            yield f"warning: {package.trouble}"
        if layout.is_monorepo and not package.has_tests:
            remedy = "add some, or leave it out with `exclude` in [tool.harness.ci]"
            yield f"warning: {package.folder} has no tests, so its jobs will fail; {remedy}"
    if layout.python is None:
        yield "warning: requires-python allows no Python from 3.10 up, which the harness needs"


def _about_the_workflow(config: Config) -> Iterator[str]:
    install = without_credentials(config.install or "")
    if not declaration.is_reachable_from_ci(config):
        remedy = "set `install` in [tool.harness] to a git URL, and run `harness init` again"
        yield f"warning: CI cannot reach the harness at {install}; {remedy}"
    elif install != config.install:
        yield (
            f"warning: {config.place('install')}: it holds credentials, which are copied nowhere, so CI will "
            f"ask for {install} without them. Take them out of the file. If that address is private, commit "
            "a wheel of the harness and give its path"
        )
    top = Checkout.around(config.root).root
    if top != config.root:
        remedy = "run `harness init` there, with this folder in `packages`"
        yield f"warning: GitHub reads workflows only at the repository's root, {top}; {remedy}"
