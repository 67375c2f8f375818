"""Coverage for each backend and in all, merged over records."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from accel_harness.config.declaration import load_config
from accel_harness.coverage.analysis import Analyst
from accel_harness.coverage.cobertura import Figure
from accel_harness.coverage.hits import Measured, lines_of, read_measurements
from accel_harness.coverage.ownership import Owners, find_ownership
from accel_harness.coverage.unseen import sort_unseen_files
from accel_harness.hardware.registry import lookup_backend
from accel_harness.records import coverage_compat
from accel_harness.records.checkout import Checkout
from accel_harness.records.record import Record
from accel_harness.records.snapshot import Hits

LineSets = dict[str, set[int]]  # by file
_MOST_NAMED = 5


@dataclass
class MergedCoverage:
    """The coverage of some records, judged against the source in a checkout."""

    root: Path
    backends: dict[str, Figure] = field(default_factory=dict)
    total: Figure | None = None  # over the counted backends, if any ran
    counted: set[str] = field(default_factory=set)  # those in the total, which are also uploaded
    unmeasured: dict[str, dict[int, Owners]] = field(default_factory=dict)  # with who could have run them
    cpu_only: LineSets = field(default_factory=dict)  # a case reached them on cpu, and none on a real GPU
    simulated_only: dict[str, LineSets] = field(default_factory=dict)  # by simulator: no real backend did
    shortfalls: list[str] = field(default_factory=list)  # against fail_under
    notices: list[str] = field(default_factory=list)

    def write_xml(self, folder: Path) -> None:
        """Write BACKEND.xml for each backend, and all.xml."""
        for name, figure in {**self.backends, "all": self.total or Figure([])}.items():
            figure.write(folder / f"{name}.xml", self.root)


def merge_coverage(
    records: Sequence[Record], checkout: Checkout, changed: Collection[str] = ()
) -> MergedCoverage:
    """Merge the records' coverage. A `changed` source file that none of them measured counts as missed."""
    merged = MergedCoverage(checkout.root)
    measurements = read_measurements(records, checkout, merged.notices)
    unseen, outside = sort_unseen_files(changed, measurements, checkout) if changed else ([], [])
    parts: dict[str, list[Figure]] = {}
    totals = []
    for package in _split_by_package(measurements, unseen, checkout):
        for backend in package.ran:
            parts.setdefault(backend, []).append(package.figure(frozenset([backend])))
        if package.counted:
            totals.append(package.figure(package.counted))
            merged.counted |= package.counted
            merged.shortfalls += package.shortfalls()
        merged.unmeasured |= package.unmeasured()
        merged.cpu_only |= package.cpu_only()
        for backend in package.ran - package.real:
            merged.simulated_only.setdefault(backend, {}).update(package.reached_only_by(backend))
        merged.notices += package.notices()
    if outside:
        merged.notices.append(f"not counted, since outside the measured source: {_some_of(outside)}")
    merged.backends = {name: _join(parts[name]) for name in sorted(parts)}
    merged.total = _join(totals) if totals else None
    merged.notices = list(dict.fromkeys(merged.notices))
    return merged


def _join(figures: Iterable[Figure]) -> Figure:
    return Figure([package for figure in figures for package in figure.packages])


def _some_of(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        shown += f" and {len(names) - _MOST_NAMED} more"
    return shown


def _split_by_package(
    measurements: Sequence[Measured], unseen: Sequence[str], checkout: Checkout
) -> list[_PackageCoverage]:
    """Give each file to one package: the deepest that holds it, among those that measured it."""
    latest = {each.record.package: each for each in measurements}
    measurers: dict[str, set[str]] = {}
    for each in measurements:
        for name in each.at_import:
            measurers.setdefault(name, set()).add(each.record.package)
    files: dict[str, list[str]] = {}
    for name, candidates in sorted(measurers.items()):
        files.setdefault(_owner(name, candidates), []).append(name)
    packages = []
    for package, names in sorted(files.items()):
        own_unseen = [name for name in unseen if _owner(name, files) == package]
        packages.append(_PackageCoverage(checkout, latest[package], names, own_unseen, measurements))
    return packages


def _owner(name: str, packages: Iterable[str]) -> str:
    def depth(package: str) -> tuple[int, str]:
        holds_it = package == "." or name.startswith(f"{package}/")
        return (len(Path(package).parts) if holds_it else -1), package

    return max(packages, key=depth)


class _PackageCoverage:
    """The files that one set of coverage settings and one declaration apply to."""

    def __init__(
        self,
        checkout: Checkout,
        latest: Measured,
        names: list[str],
        unseen: list[str],
        measurements: Sequence[Measured],
    ) -> None:
        self._name = latest.record.package
        self._root = checkout.root
        self._measurements = [each for each in measurements if not each.at_import.keys().isdisjoint(names)]
        self._analyst = Analyst(
            root=checkout.root,
            folder=_existing(checkout, latest.note.folder) or checkout.root,
            config=_existing(checkout, latest.note.config),
            branch=latest.branch,
            tracers={name: tracer for each in measurements for name, tracer in each.tracers.items()},
        )
        self._unseen = self._analyst.not_omitted(unseen)
        self._names = names + self._unseen
        config = load_config(_existing(checkout, self._name) or checkout.root)
        self._ownership = find_ownership([checkout.root / name for name in self._names], config)
        self.ran = frozenset(backend for each in self._measurements for backend in each.hits)
        self._backends = {name: lookup_backend(name, config) for name in self.ran}
        self.real = frozenset(name for name in self.ran if self._backends[name].real)
        self.counted = frozenset(name for name in self.ran if self._backends[name].counts_coverage)
        self.figure = functools.cache(self._figure)

    def notices(self) -> list[str]:
        """What the user should know about these figures."""
        notices = [f"no file matches {pattern!r} in `paths`" for pattern in self._ownership.unmatched]
        if self._unseen:
            notices.append(f"no run measured {_some_of(self._unseen)}; no line there counts as covered")
        return notices

    def shortfalls(self) -> list[str]:
        """A message, if the total is under the project's `fail_under`."""
        percent = self.figure(self.counted).totals.percent
        fail_under, precision = self._analyst.threshold()
        if not coverage_compat.is_under(percent, fail_under, precision):
            return []
        where = "" if self._name == "." else f" for {self._name}"
        shown = coverage_compat.show_percent(percent, precision)
        return [f"the total{where}, {shown}%, is under fail_under = {fail_under:g}"]

    def unmeasured(self) -> dict[str, dict[int, Owners]]:
        """The statements that belong only to backends that are not in the total."""
        ownership = self._ownership
        present = self._with_simulated(self.counted)
        found: dict[str, dict[int, Owners]] = {}
        absent = ownership.files_without(present)
        whole_files = [name for name in self._names if self._root / name in absent]
        for name, lines in self._statements(whole_files).items():
            found[name] = dict.fromkeys(lines, ownership.files[self._root / name])
        for comment in ownership.comments_without(present):
            names = [
                name for name in self._names if comment in ownership.commented.get(self._root / name, ())
            ]
            remaining = self._statements(names, without_comments=[comment])
            for name, lines in self._statements(names).items():
                for line in lines - remaining.get(name, set()):
                    found.setdefault(name, {})[line] = ownership.comments[comment]
        return {name: dict(sorted(lines.items())) for name, lines in found.items() if lines}

    def cpu_only(self) -> LineSets:
        """The statements that a case reached on cpu, and that every real GPU which ran has missed."""
        if "cpu" not in self.ran:
            return {}
        found = self._reached_by_cases("cpu")
        for backend in self.real:
            if self._backends[backend].gpu:
                files = self.figure(frozenset([backend])).files
                for name, lines in found.items():
                    # A line that cpu owns is in no GPU's figure, and so drops out here.
                    lines &= {number for number, line in files.get(name, {}).items() if not line.hit}
        return {name: lines for name, lines in found.items() if lines}

    def reached_only_by(self, simulator: str) -> LineSets:
        """The statements that a case reached on a simulated backend, and on no real one."""
        on_real = self._pool(self.real, self._names)
        found = {}
        for name, lines in self._reached_by_cases(simulator).items():
            if remaining := lines - lines_of(on_real[name]):
                found[name] = remaining
        return found

    def _reached_by_cases(self, backend: str) -> LineSets:
        """A backend's hit statements, less those that ran at import, as `def` lines do."""
        found = {}
        for name, lines in self.figure(frozenset([backend])).files.items():
            found[name] = {number for number, line in lines.items() if line.hit}
            for each in self._measurements:
                found[name] -= lines_of(each.at_import.get(name, ()))
        return found

    def _figure(self, backends: Owners) -> Figure:
        owners = self._with_simulated(backends)
        others = self._ownership.files_without(owners)
        names = [name for name in self._names if self._root / name not in others]
        return self._analyst.figure(self._pool(backends, names), self._ownership.comments_without(owners))

    def _with_simulated(self, backends: Owners) -> Owners:
        """A simulator's figure takes in the lines that belong to the backend which it simulates."""
        simulated = (self._backends[name].simulates for name in backends)
        return backends.union(filter(None, simulated))

    def _pool(self, backends: Owners, names: Iterable[str]) -> Hits:
        pooled: Hits = {name: set() for name in names}
        for each in self._measurements:
            for backend in each.hits.keys() & backends:
                hits = each.hits[backend]
                for name in pooled.keys() & hits:
                    pooled[name] |= hits[name]
        return pooled

    def _statements(self, names: Iterable[str], without_comments: Sequence[str] = ()) -> LineSets:
        figure = self._analyst.figure({name: set() for name in names}, without_comments)
        return {name: set(lines) for name, lines in figure.files.items()}


def _existing(checkout: Checkout, name: str | None) -> Path | None:
    path = checkout.inside(name) if name else None
    return path if path and path.exists() else None
