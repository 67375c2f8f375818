// The Grid view: a row for each test, and a column for each backend and mode.

/** The filters choose the rows. A row then shows the test's other cases too, to compare with. */
function drawGrid(state) {
  const matching = matchingResults(state);
  const tests = distinctTests(matching);
  const rows = pageOf(tests, state, "test").map((test) => resultsOfTest(test, state));
  const used = new Set(rows.flat().map((result) => result.column));
  const columns = report.columns.filter((column) => column.backend && used.has(column));

  fillTable("#grid", gridHeadings(columns), rows.map((results) => gridRow(results, columns)));
  const shown = rows.flatMap(worstOfEachColumn);
  const looks = new Map(shown.map(({ look }) => [look.label, look]));
  fill(find("#legend"), [...looks.values()].sort((first, second) => first.rank - second.rank).map(pill));
  return { noun: "case", results: matching, rowOf: (result) => tests.indexOf(result.case.test) };
}

/** The numbers of the results' tests, each once, in the results' order. */
function distinctTests(results) {
  const seen = new Uint8Array(report.testCount);
  const tests = [];
  for (const { case: { test } } of results) {
    if (!seen[test]) {
      seen[test] = 1;
      tests.push(test);
    }
  }
  return tests;
}

/** The results of all of a test's cases, the worst first. */
function resultsOfTest(test, state) {
  const results = casesByTest[test].flatMap((each) => each.results);
  results.sort((first, second) => first.look.rank - second.look.rank);
  return results.filter((result) => isInPlace(result, state));
}

function worstOfEachColumn(results) {
  return results.filter((result) => results.find((each) => each.column === result.column) === result);
}

function gridHeadings(columns) {
  const backends = element("tr", {}, element("th", { scope: "col", rowspan: 2, class: "corner" }, "Test"));
  const modes = element("tr", { class: "modes" });
  for (const column of columns) {
    const isFirst = startsBackend(column, columns);
    if (isFirst) {
      const colspan = columns.filter((other) => other.backend === column.backend).length;
      backends.append(element("th", { scope: "colgroup", colspan, class: "edge" }, column.backend));
    }
    modes.append(element("th", { scope: "col", class: isFirst && "edge" }, column.mode));
  }
  if (columns.length === 0) {
    backends.append(element("th", { scope: "col" }, "Result"));
  }
  return [backends, modes];
}

function startsBackend(column, columns) {
  return columns.find((other) => other.backend === column.backend) === column;
}

function gridRow(results, columns) {
  const [worst] = results;
  // The name carries the row's worst tone, in case the cell that has it is scrolled out of sight.
  const name = element("th", { scope: "row", class: `name ${worst.look.tone}` }, ...nodeId(worst.case.testName));
  const row = element("tr", {}, name);
  if (!worst.column.backend) {
    const link = element("a", { href: addressOfCase(worst) }, pill(worst.look));
    row.append(element("td", { class: "edge whole", colspan: Math.max(columns.length, 1) }, link));
    return row;
  }
  for (const column of columns) {
    const cell = element("td", { class: startsBackend(column, columns) && "edge" });
    const result = results.find((each) => each.column === column);
    if (result) {
      cell.append(gridCell(result));
    }
    row.append(cell);
  }
  return row;
}

/** The cell's `data-place` is shown on a phone, which has no room for columns. */
function gridCell(result) {
  const label = `${result.place}: ${result.look.label}`;
  const attributes = {
    href: addressOfCase(result),
    class: `pill cell ${result.look.tone}`,
    title: label,
    "aria-label": label,
    "data-place": result.place,
  };
  return element("a", attributes, result.look.sign);
}
