"""Replay a workflow on this machine.

The `run:` steps really run, except those that install a program, which only run on request. The actions
are imitated: a clone for checkout, and folders for artifacts and caches. No container is started. It
knows only as much of GitHub's expression language as the generated workflow uses.
"""

import fnmatch
import itertools
import json
import os
import re
import shutil

import yaml

from support.project import Project

WORKFLOW = ".github/workflows/harness.yml"
_INSTALLING = re.compile(r"pip install|uv venv|apt-get")
_TOKEN = re.compile(
    r"'[^']*'|\b(?:github|matrix|needs|runner|secrets|steps|strategy)\.[\w.-]+|&&|\|\||!(?!=)"
)
_RUN_IDS = itertools.count(1)
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not "}


def evaluate(expression, context):
    """The value of an expression, in which `&&` and `||` give one of their operands, as Python's do."""

    def look_up(path):
        value = context
        for key in path.split("."):
            value = value.get(key, "") if isinstance(value, dict) else ""
        return "" if value is None else value

    def translate(token):
        if token[0].startswith("'"):
            return token[0]
        return _OPERATORS.get(token[0], f"look_up({token[0]!r})")

    names = {
        "look_up": look_up,
        "always": lambda: True,
        "cancelled": lambda: False,
        "contains": lambda values, value: value in values,
        "format": str.format,
        "fromJSON": json.loads,
        "hashFiles": lambda *patterns: context["hash_files"](patterns),
        "true": True,
    }
    source = str(expression).removeprefix("${{").removesuffix("}}")
    return eval(_TOKEN.sub(translate, source).strip(), names)


def fill(text, context):
    """A value of the workflow as a string, with its expressions filled in."""

    def as_text(value):
        return json.dumps(value) if isinstance(value, bool) else str(value)

    return re.sub(r"\$\{\{(.*?)\}\}", lambda match: as_text(evaluate(match[1], context)), as_text(text))


def _fill_all(values, context):
    return {key: fill(value, context) for key, value in values.items()}


def _read_variables(path):
    """A file such as GITHUB_ENV, with its two forms: `name=value`, and `name<<END` ... `END`."""
    found = {}
    lines = iter(path.read_text().splitlines())
    for line in lines:
        if opening := re.fullmatch(r"(\w+)<<(.+)", line):
            found[opening[1]] = "\n".join(iter(lines.__next__, opening[2]))
        else:
            name, value = line.split("=", 1)
            found[name] = value
    return found


class Replay:
    """One run of the workflow: call `plan`, then `test` for each entry, and then `verdict`.

    Replays whose folders have the same parent share their caches.
    """

    def __init__(self, origin, folder, event_name, event, *, installs=False, self_hosted=False, url=None):
        self.origin = origin
        self.url = url or origin.path  # that the jobs clone
        self.folder = folder
        self.installs = installs
        self.workflow = yaml.safe_load((origin.path / WORKFLOW).read_text())
        assert event_name in self.workflow[True]  # YAML 1.1 reads the key `on` as true
        self.artifacts = folder / "artifacts"
        self.artifacts.mkdir(parents=True)
        self.caches = folder.parent / "caches"
        (folder / "event.json").write_text(json.dumps(event))
        sha = origin.git("rev-parse", "HEAD")
        self.context = {
            "github": {
                "event_name": event_name,
                "event": event,
                "repository": "own/repo",
                "sha": sha,
                "run_id": next(_RUN_IDS),
                "run_attempt": 1,
            },
            "runner": {"environment": "self-hosted" if self_hosted else "github-hosted"},
            "secrets": {"CODECOV_TOKEN": "secret"},
            "needs": {},
        }
        self.results = {}
        self.log = ""
        self.used = []  # the actions, in order
        self._runners = 0

    def plan(self):
        """The entries that get a job, or None if the plan failed."""
        ok, context = self._job("plan")
        outputs = _fill_all(self.workflow["jobs"]["plan"]["outputs"], context)
        self.context["needs"]["plan"] = {"result": "success" if ok else "failure", "outputs": outputs}
        if not ok:
            return None
        if not evaluate(self.workflow["jobs"]["test"].get("if", "true"), self.context):
            return []
        return json.loads(outputs["matrix"])["include"]

    def test(self, index, entry):
        ok, context = self._job("test", matrix=entry, strategy={"job-index": index})
        job = self.workflow["jobs"]["test"]
        assert int(fill(job["timeout-minutes"], context)) > 0
        self.results[index] = ok or fill(job.get("continue-on-error"), context) == "true"
        return ok

    def verdict(self, *, without=()):
        """Whether the last job passes. `without` names slow steps to leave out."""
        result = "success" if all(self.results.values()) else "failure"
        self.context["needs"]["test"] = {"result": result if self.results else "skipped"}
        self.log = ""
        return self._job("verdict", without)[0]

    def _job(self, name, without=(), **more):
        self._runners += 1
        runner = Project(self.folder / f"runner-{self._runners}", self.origin.machine)
        temporary = self.folder / f"temp-{self._runners}"
        temporary.mkdir()
        job = self.workflow["jobs"][name]
        context = {**self.context, **more, "steps": {}, "hash_files": lambda names: _names(runner, names)}
        context["github"] = {**context["github"], "workspace": str(runner.path)}
        runner.env = self.origin.env | {
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_REPOSITORY": "own/repo",
            "GITHUB_EVENT_PATH": str(self.folder / "event.json"),
            "GITHUB_RUN_ATTEMPT": str(context["github"]["run_attempt"]),
            "GITHUB_RUN_ID": str(context["github"]["run_id"]),
            "RUNNER_TOOL_CACHE": str(self.folder.parent / "tools"),
            "GITHUB_WORKSPACE": str(runner.path),
            "RUNNER_TEMP": str(temporary),
        }
        runner.env |= _fill_all(self.workflow["env"] | job.get("env", {}), context)
        ok = True
        for step in job["steps"]:
            if step.get("name") in without:
                continue
            condition = step.get("if", "true")
            if (ok or re.search(r"always|cancelled", condition)) and evaluate(condition, context):
                outputs = context["steps"].setdefault(step.get("id"), {"outputs": {}})["outputs"]
                perform = self._run if "run" in step else self._use
                passed = perform(runner, step, context, outputs)
                ok &= passed or fill(step.get("continue-on-error"), context) == "true"
        return ok, context

    def _run(self, runner, step, context, outputs):
        if _INSTALLING.search(step["run"]) and not self.installs:
            return True
        files = {name: self.folder / name for name in ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH")}
        for path in files.values():
            path.write_text("")
        env = _fill_all(step.get("env", {}), context) | {name: str(path) for name, path in files.items()}
        ran = runner.run("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"], env=env)
        self.log += f"--- {step.get('name')}: exit {ran.status}\n{ran.text}"
        outputs.update(_read_variables(files["GITHUB_OUTPUT"]))
        runner.env |= _read_variables(files["GITHUB_ENV"])
        for folder in files["GITHUB_PATH"].read_text().splitlines():
            runner.env["PATH"] = folder + os.pathsep + runner.env["PATH"]
        return ran.status == 0

    def _use(self, runner, step, context, outputs):
        action = step["uses"].partition("@")[0]
        self.used.append(action)
        given = _fill_all(step.get("with", {}), context)
        path = runner.path / given.get("path", "")
        if action == "actions/checkout":
            runner.git("clone", "-q", self.url, ".")
            runner.git("checkout", "-q", given["ref"])
        elif action == "actions/upload-artifact":
            self._upload(list(runner.path.glob(given["path"])), self.artifacts / given["name"])
        elif action == "actions/download-artifact":
            for artifact in self.artifacts.iterdir():
                if fnmatch.fnmatch(artifact.name, given["pattern"]):
                    shutil.copytree(artifact, path, dirs_exist_ok=True)
        elif action == "actions/cache/restore":
            self._restore(given, path, outputs)
        elif action == "actions/cache/save" and path.exists():
            shutil.copytree(path, self.caches / given["key"])  # so a second writer of a key is an error
        return True

    def _upload(self, found, artifact):
        if found:
            artifact.mkdir()  # a name can be used once in a run
        for each in found:
            if each.is_dir():
                shutil.copytree(each, artifact, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
            else:
                shutil.copy(each, artifact)

    def _restore(self, given, path, outputs):
        outputs["cache-primary-key"] = given["key"]
        prefixes = [given["key"], *given.get("restore-keys", "").split()]
        assert len(prefixes) <= 10
        found = list(self.caches.glob(given["key"]))
        for prefix in prefixes:
            found = found or list(self.caches.glob(prefix + "*"))
        if not found:
            return
        newest = max(found, key=lambda cache: cache.stat().st_ctime_ns)
        outputs["cache-matched-key"] = newest.name
        outputs["cache-hit"] = json.dumps(newest.name == given["key"])
        if given.get("lookup-only") != "true":
            shutil.copytree(newest, path, dirs_exist_ok=True)


def _names(runner, patterns):
    """In place of the digest of some files, their names."""
    found = set()
    for pattern in patterns:
        paths = set(runner.path.glob(re.sub(r"\*\*$", "**/*", pattern.removeprefix("!"))))
        found = found - paths if pattern.startswith("!") else found | paths
    return "+".join(sorted({path.name for path in found}))
