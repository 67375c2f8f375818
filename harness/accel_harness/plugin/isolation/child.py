"""The fresh pytest process in which isolated cases, ranks, and the cases after a broken device run.

`child_process.py` is the other end.
"""

from __future__ import annotations

import contextlib
import faulthandler
import os
import sys
import traceback
import warnings
from collections.abc import Generator
from pathlib import Path

import pytest

from accel_harness import watchdog
from accel_harness.plugin import pytest_compat
from accel_harness.plugin.isolation import child_messages as messages
from accel_harness.plugin.isolation.child_messages import ChildRequest, ItemKey, RunItem
from accel_harness.plugin.wire import Message

# The options that belong to the parent's run alone, each with the value that turns it off.
_PARENTS_OPTIONS: dict[str, object] = {
    # Its reports
    "allure_report_dir": None,
    "htmlpath": None,
    "json_report": False,
    "log_file": os.devnull,
    "pastebin": None,
    "report_log": None,
    "store_durations": False,
    "xmlpath": None,
    # Its selection, and when it stops
    "cacheclear": False,
    "failedfirst": False,
    "harness_baseline": None,
    "harness_durations": None,
    "harness_shard": None,
    "keep_duplicates": False,
    "lf": False,
    "max_warnings": sys.maxsize,
    "maxfail": 0,
    "newfirst": False,
    "stepwise": False,
    "stepwise_reset": False,
    "stepwise_skip": False,
    # Its debugger and its workers
    "dist": "no",
    "distload": False,
    "looponfail": False,
    "numprocesses": None,
    "trace": False,
    "tx": [],
    "usepdb": False,
}
# pytest-cov reads these before any conftest loads.
_PARENTS_EARLY_OPTIONS: dict[str, object] = {
    "cov_append": False,
    "cov_fail_under": 0,
    "cov_report": {"": None},
    "dist": "no",
    "distload": False,
    "numprocesses": None,
}


def main(folder_name: str) -> None:
    """Run pytest as the request in this folder says, and exit with its status."""
    folder = Path(folder_name)
    request = messages.from_line((folder / messages.REQUEST_FILE).read_bytes(), [ChildRequest])
    child = Child(folder, request)
    # pytest's own output goes aside, so that stdout holds only what the tests print.
    with (folder / messages.PYTEST_LOG).open("w", encoding="utf-8") as log, contextlib.redirect_stdout(log):
        sys.exit(pytest.main(["-s", *request.arguments], plugins=[child]))


class Child:
    """The plugin that makes a pytest process obey its parent.

    pytest starts and collects with the parent's arguments, less what is the parent's alone. In place of
    the usual loop it then runs the items that it is ordered to, and passes on every report. It exits with
    0 unless something went wrong that no report tells.
    """

    def __init__(self, folder: Path, request: ChildRequest) -> None:
        self._folder = folder
        self._request = request
        self._events = (folder / messages.EVENTS_FILE).open("ab")
        self._stacks = (folder / messages.STACKS_FILE).open("a", encoding="utf-8")
        if watchdog.STACK_SIGNAL is not None:
            faulthandler.register(watchdog.STACK_SIGNAL, self._stacks)
        self._config: pytest.Config
        self._collected: list[pytest.Item] = []
        self._is_running_items = False
        self._orders = os.fdopen(os.dup(0), "rb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # so that no test can read an order

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, None, None]:
        self._config = early_config
        early_config.stash[messages.REQUEST] = self._request
        vars(early_config.known_args_namespace).update(_PARENTS_EARLY_OPTIONS)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        replaced = _PARENTS_OPTIONS | {"randomly_seed": self._request.random_seed}
        for name, value in replaced.items():
            if name in config.option:
                setattr(config.option, name, value)
        config.option.basetemp = str(self._folder / "tmp")  # pytest empties it, so it cannot be the parent's
        if self._request.file:
            config.args = [self._request.file]
            config.option.pyargs = False
        return (yield)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        sys.stdout = sys.__stdout__
        pytest_compat.leave_cache_unchanged(session.config)  # it is the parent's

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        # The parent has chosen already. A plugin such as pytest-split would choose anew, from fewer items.
        collected = list(items)
        yield
        self._collected = list(dict.fromkeys((*collected, *items)))
        items[:] = self._collected

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        selected = set(session.items)
        items = {key: item for item, key in messages.item_keys(self._collected).items() if item in selected}
        self._is_running_items = True
        for line in self._orders:
            order = messages.from_line(line, messages.ORDERS)
            if not isinstance(order, RunItem):
                break
            if item := _find(items, order.item):
                self._run(item, _find(items, order.following))
                self._tell(messages.ItemDone())
            else:
                self._tell(messages.ItemMissing())
        session.testsfailed = 0  # the parent has the reports, so the exit status is free to tell the rest
        return True

    @pytest.hookimpl(optionalhook=True)
    def pytest_harness_rank_ready(self, timeout: float) -> None:
        faulthandler.dump_traceback_later(timeout, file=self._stacks)
        self._tell(messages.RankReady())

    @pytest.hookimpl(optionalhook=True)
    def pytest_harness_notice(self, text: str) -> None:
        if self._is_running_items:  # the parent has said what there was to say about collection
            self._tell(messages.Noticed(text))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        serialized = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        self._tell(messages.Reported(serialized))

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when == "runtest":
            warning = warning_message
            category = warning.category.__name__
            self._tell(messages.Warned(category, str(warning.message), warning.filename, warning.lineno))

    def _run(self, item: pytest.Item, following: pytest.Item | None) -> None:
        try:
            # The parent may have passed over the item that it announced as following.
            pytest_compat.tear_down_for(item.session, item)
        except Exception:
            traceback.print_exc()
        self._config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        faulthandler.cancel_dump_traceback_later()

    def _tell(self, event: Message) -> None:
        self._events.write(messages.to_line(event))
        self._events.flush()


def _find(items: dict[ItemKey, pytest.Item], key: ItemKey | None) -> pytest.Item | None:
    if key is None:
        return None
    copies = 0
    while ItemKey(key.nodeid, copies) in items:
        copies += 1
    if not copies:
        return None
    # Under `--keep-duplicates` the parent has collected a file's items more often than the child.
    return items[ItemKey(key.nodeid, key.occurrence % copies)]
