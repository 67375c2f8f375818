"""Find a suite's switches for its device, by parsing its conftests and test helpers. Nothing is run."""

from __future__ import annotations

import ast
import enum
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from accel_harness.device_switch.files import parse, source_of, strings_in, suite_files

# Parsing is slow, and few files hold any of these.
_READS_SWITCH = re.compile(rb"addoption|(environ|getenv)[\w.]*[\[(]\s*.\w*(?i:device)")
_SETS_DEVICE = re.compile(rb"(device|DEVICE)\b[^=\n]{0,80}= *[\w.(]*.cpu")

_DEVICE_OPTION = re.compile(r"--((torch|test|run)[-_])?(device|accelerator)([-_]type)?")
_GPU_FLAG = re.compile(r"--((run|use|with|enable|test)[-_]?)?(cuda|gpu)([-_]tests?)?")
_DEVICE_VARIABLE = re.compile(r"(\w+_)?DEVICE(_TYPE|_NAME)?", re.IGNORECASE)
# These choose among cards, or count them.
_NOT_A_DEVICE_TYPE = re.compile(
    r"^CUDA_|VISIBLE|(^|_)(COUNT|NUM|N|IDS?|INDEX|MAX|MIN|MEMORY)(_|$)", re.IGNORECASE
)
_DEVICE_NAME = re.compile(r"(cpu|gpu|cuda|mps|xpu)(:0)?")


class SwitchKind(enum.Enum):
    """How a switch is set. The value is what a message calls it."""

    OPTION = "option"  # --device cuda
    FLAG = "flag"  # --runcuda
    VARIABLE = "environment variable"  # TEST_DEVICE=cuda
    ATTRIBUTE = "class attribute"  # BaseTest.device = "cuda"


@dataclass(frozen=True)
class DeviceSwitch:
    """One switch. It is `sure` if the source leaves no doubt that setting it is all that the suite needs."""

    kind: SwitchKind
    name: str  # such as "--device", "TEST_DEVICE" or "BaseTest.device"
    path: Path
    line: int
    sure: bool = False
    accepted: tuple[str, ...] = ()  # the device names that it takes, where the source lists them
    holds_string: bool = False  # for an attribute: "cpu", and not torch.device("cpu")

    def value_for(self, device_type: str) -> str | None:
        """The suite's word for a type of device, such as "cuda:0". None if it has no way to ask for one."""
        if self.kind is SwitchKind.FLAG and device_type != "cuda":
            return None
        if not self.accepted:
            return device_type
        for spelling in (device_type, f"{device_type}:0", "gpu"):
            if spelling in self.accepted:
                return spelling
        return None


def find_switches(folder: Path) -> list[DeviceSwitch]:
    """The switches of the suite in a package's folder, the likeliest first."""
    found: list[DeviceSwitch] = []
    for path in suite_files(folder):
        source = source_of(path)
        if _READS_SWITCH.search(source) or (_is_shared(path) and _SETS_DEVICE.search(source)):
            module = parse(source)
            found += _options(module, path, folder)
            found += _variables(module, path)
            found += _attributes(module, path)
    kinds = list(SwitchKind)
    found.sort(key=lambda switch: (not switch.sure, kinds.index(switch.kind), len(switch.path.parts)))
    by_name: dict[str, DeviceSwitch] = {}
    for switch in found:
        by_name.setdefault(switch.name, switch)
    return list(by_name.values())


def sure_switch(switches: Sequence[DeviceSwitch]) -> DeviceSwitch | None:
    """The one switch that can be set to cuda without asking. None if there is none, or several."""
    sure = [switch for switch in switches if switch.sure and switch.value_for("cuda")]
    if len(sure) == 1:
        return sure[0]
    return None


def _options(module: ast.Module, path: Path, folder: Path) -> Iterator[DeviceSwitch]:
    # pytest knows an option only from a conftest that it loads before it reads the command line.
    folders = path.relative_to(folder).parts[:-1]
    is_at_top = not folders or (len(folders) == 1 and folders[0].startswith("test"))
    loads_first = path.name == "conftest.py" and is_at_top
    for call in _addoption_calls(module):
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        is_flag = "store_true" in strings_in(keywords.get("action"))
        for name in strings_in(*call.args):
            if is_flag and _GPU_FLAG.fullmatch(name):
                yield DeviceSwitch(SwitchKind.FLAG, name, path, call.lineno, sure=loads_first)
            elif not is_flag and _DEVICE_OPTION.fullmatch(name):
                sure = loads_first and "cpu" in strings_in(keywords.get("default"))
                accepted = _device_names(strings_in(keywords.get("choices")))
                yield DeviceSwitch(SwitchKind.OPTION, name, path, call.lineno, sure, accepted)


def _variables(module: ast.Module, path: Path) -> Iterator[DeviceSwitch]:
    # A variable that gives an option its default is the same switch as that option.
    defaults = strings_in(*_addoption_calls(module))
    for statement in module.body:
        for node in ast.walk(statement):
            name = _variable_read_by(node)
            if "DEVICE" not in name.upper() or name in defaults or _NOT_A_DEVICE_TYPE.search(name):
                continue
            defaults_to_cpu = "cpu" in strings_in(statement)
            is_named_for_it = bool(_DEVICE_VARIABLE.fullmatch(name))
            if defaults_to_cpu or is_named_for_it:
                sure = defaults_to_cpu and is_named_for_it and _is_shared(path)
                line = getattr(node, "lineno", statement.lineno)
                yield DeviceSwitch(SwitchKind.VARIABLE, name, path, line, sure, _listed_devices(module))


def _attributes(module: ast.Module, path: Path) -> Iterator[DeviceSwitch]:
    """An attribute is never sure: the suite may not mean it to change, and only code can set it."""
    if not _is_shared(path):
        return
    for owner in module.body:
        if not isinstance(owner, ast.ClassDef) or "test" not in owner.name.lower():
            continue
        for statement in owner.body:
            if isinstance(statement, ast.Assign):
                target = statement.targets[0]
            elif isinstance(statement, ast.AnnAssign):
                target = statement.target
            else:
                continue
            is_device = isinstance(target, ast.Name) and target.id.lower().lstrip("_") == "device"
            if is_device and strings_in(statement.value) == ["cpu"]:
                name = f"{owner.name}.{ast.unparse(target)}"
                is_string = isinstance(statement.value, ast.Constant)
                yield DeviceSwitch(SwitchKind.ATTRIBUTE, name, path, statement.lineno, holds_string=is_string)


def _is_shared(path: Path) -> bool:
    """Whether the file serves other tests, and is not just one module of them."""
    if re.fullmatch(r"test_?(base|case|common|helpers?|utils?)", path.stem):
        return True
    return not path.stem.startswith("test_") and not path.stem.endswith("_test")


def _addoption_calls(module: ast.Module) -> Iterator[ast.Call]:
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and _last_name(node.func) == "addoption":
            yield node


def _variable_read_by(node: ast.AST) -> str:
    """The name in `environ["NAME"]`, `environ.get("NAME")` or `getenv("NAME")`. Empty for any other node."""
    key = None
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
        if _last_name(node.value) == "environ":
            key = node.slice
    elif isinstance(node, ast.Call) and node.args:
        function = node.func
        is_method = isinstance(function, ast.Attribute) and _last_name(function.value) == "environ"
        if _last_name(function) == "getenv" or (is_method and _last_name(function) in ("get", "setdefault")):
            key = node.args[0]
    if isinstance(key, ast.Constant) and isinstance(key.value, str) and key.value.isidentifier():
        return key.value
    return ""


def _last_name(node: ast.AST) -> str:
    """Such as "environ" for both `environ` and `os.environ`."""
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Name):
        return node.id
    return ""


def _listed_devices(module: ast.Module) -> tuple[str, ...]:
    """The names in the module's literal collections of devices, such as `{"cpu", "cuda:0"}`."""
    listed: list[str] = []
    for node in ast.walk(module):
        if isinstance(node, ast.Set | ast.List | ast.Tuple):
            words = strings_in(node)
            # A list such as ("cpu", "mps") is more likely an exception to some rule.
            if "cpu" in words and any(word.startswith(("cuda", "gpu")) for word in words):
                listed += words
    return _device_names(listed)


def _device_names(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(_DEVICE_NAME.fullmatch, words)))
