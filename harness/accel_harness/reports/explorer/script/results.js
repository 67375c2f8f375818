// The Results view: a row for each case on each backend, to filter and sort.

const RESULT_COLUMNS = [
  { key: "status", label: "Status", value: (result) => result.look.rank },
  { key: "name", label: "Case", value: (result) => result.case.name },
  { key: "backend", label: "Backend", value: (result) => result.column.rank },
  { key: "job", label: "Job", value: (result) => result.job },
  { key: "start", label: "Start time", value: (result) => result.start },
  { key: "time", label: "Run time", value: (result) => result.seconds, largestFirst: true, numeric: true },
];

function drawResults(state) {
  const sort = state.sort || "status";
  const matching = matchingResults(state);
  const isInOrder = sort === "status" && !state.backend && !state.mode && !state.job; // as `cases` is
  const results = isInOrder
    ? matching
    : remembered("sorted", [sort, filtersOf(state)], () => sortedBy(matching, RESULT_COLUMNS, sort));
  const rows = pageOf(results, state, "case").map((result) => resultRow(result, state));
  fillTable("#results", [sortableHeadings(RESULT_COLUMNS, sort)], rows);
  return { noun: "case", results };
}

function resultRow(result, state) {
  const link = element("a", { href: addressOfCase(result) }, ...nodeId(result.case.name));
  const name = element("th", { scope: "row", class: "name" }, link);
  const gist = gistOf(result);
  if (gist) {
    name.append(element("span", { class: "gist" }, gist));
  }
  const isAlike = (each) => each.look.label === result.look.label && each.column === result.column && isInPlace(each, state);
  const others = result.case.results.filter(isAlike).length - 1;
  return element(
    "tr",
    {},
    element("td", {}, pill(result.look)),
    name,
    element("td", {}, result.place),
    element("td", {}, others > 0 ? `${result.job} and ${others} more` : result.job),
    element("td", { class: "start" }, formatTime(result.start)),
    element("td", { class: "number" }, formatDuration(result.seconds)),
  );
}

/** One line on why the case failed, or did not run. */
function gistOf(result) {
  if (result.failure) {
    const [firstLine] = linesOf(result.failure.message);
    return firstLine ? `${result.failure.error}: ${firstLine}` : result.failure.error;
  }
  return linesOf(result.text)[0];
}
