// The search box and the drop-down lists, and the cases that they let through.

const SELECTS = ["show", "backend", "mode", "job"];

function setUpFilters() {
  const backends = new Set(report.columns.map((column) => column.backend));
  const modes = new Set(report.columns.map((column) => column.mode));
  for (const total of report.totals) {
    find("#show").append(new Option(total.label, total.key));
  }
  addOptions("#backend", backends);
  addOptions("#mode", modes);
  addOptions("#job", [...report.jobs].sort());

  bindSearchBox(find("#search"), "search");
  for (const key of SELECTS) {
    find(`#${key}`).addEventListener("change", (event) => go({ [key]: event.target.value, page: 1 }));
  }
  find("#group").addEventListener("click", () => removeFilters({ group: "" }));
  find("#clear").addEventListener("click", () => removeFilters(NO_FILTERS));
}

function addOptions(selector, values) {
  for (const value of values) {
    if (value) {
      find(selector).append(new Option(value, value));
    }
  }
}

function removeFilters(changes) {
  find("#search").focus(); // the button that was pressed is about to disappear
  go({ ...changes, page: 1 });
}

/** Make the controls show the state. The causes can only be searched. */
function drawFilters(state) {
  const onlySearch = state.view === "causes";
  find("#search").value = state.search;
  for (const key of SELECTS) {
    const select = find(`#${key}`);
    if (![...select.options].some((option) => option.value === state[key])) {
      select.append(new Option(state[key], state[key])); // a link from another run's page
    }
    select.value = state[key];
    const offersAChoice = select.options.length > 2;
    select.hidden = onlySearch || !(offersAChoice || state[key]);
  }
  const group = report.groups.find((each) => each.key === state.group);
  find("#group").textContent = `✕ ${group?.title ?? state.group}`;
  find("#group").hidden = onlySearch || !state.group;
  find("#clear").hidden = onlySearch || !filtersOf(state).some(Boolean);
}

/** A pattern for each word of a search. */
function searchPatterns(search) {
  const words = search.split(/\s+/).filter(Boolean);
  return words.map((word) => new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i"));
}

/** Whether a word is in a case's name, or in its test's name as the grid shows that. */
function isInName(pattern, owner) {
  return pattern.test(owner.name) || (pattern.source.includes("]") && pattern.test(owner.testName));
}

/** For each text's number, 1 if it holds the word. These loops run over megabytes at each key press. */
function textsWithWord(pattern) {
  const inLine = new Uint8Array(report.lines.length);
  for (let line = 0; line < inLine.length; line++) {
    inLine[line] = pattern.test(report.lines[line]);
  }
  const inText = new Uint8Array(report.texts.length);
  for (let text = 0; text < inText.length; text++) {
    const lines = report.texts[text];
    for (let index = 0; index < lines.length && !inText[text]; index++) {
      inText[text] = inLine[lines[index]];
    }
  }
  return inText;
}

/** Whether a result is of the chosen backend, mode and job. */
function isInPlace(result, state) {
  return (
    (!state.backend || result.column.backend === state.backend) &&
    (!state.mode || result.column.mode === state.mode) &&
    (!state.job || result.job === state.job)
  );
}

/**
 * A function that gives the result which shows a case in a list, or nothing if the search, the backend, the
 * mode or the job rules the case out. Its `tag` is the cause or the total that is listed, if any.
 */
function resultChooser(state) {
  const words = searchPatterns(state.search).map((pattern) => ({ pattern, inText: textsWithWord(pattern) }));
  return (owner, tag) => {
    const elsewhere = words.filter(({ pattern }) => !isInName(pattern, owner));
    const holdsTheRest = (result) => elsewhere.every(({ inText }) => inText[result.text]);
    if (!owner.results.some(holdsTheRest)) {
      return undefined;
    }
    const inPlace = owner.results.filter((result) => isInPlace(result, state));
    const members = inPlace.filter((result) => result.failure?.tags.includes(tag));
    if (members.length > 0) {
      return members.find(holdsTheRest);
    }
    // That another job suppressed or skipped a case says nothing about it.
    return inPlace.find((result) => (result.failure || result.look === inPlace[0].look) && holdsTheRest(result));
  };
}

/**
 * One result for each case that the filters let through: its worst in the chosen place.
 * So "9 failed" lists nine rows, even if some of them failed in several jobs.
 */
function matchingResults(state) {
  return remembered("matching", filtersOf(state), () => findMatchingResults(state));
}

function filtersOf(state) {
  return Object.keys(NO_FILTERS).map((key) => state[key]);
}

function findMatchingResults(state) {
  if (!filtersOf(state).some(Boolean)) {
    return decisiveResults;
  }
  const choose = resultChooser(state);
  const found = [];
  for (const each of cases) {
    const isInGroup = !state.group || each.tags.includes(state.group);
    const result = isInGroup && isOfStatus(each, state) && choose(each, state.group || state.show);
    if (result) {
      found.push(result);
    }
  }
  return found;
}

/** Whether a case counts in the total that the state shows. */
function isOfStatus(owner, state) {
  if (!state.show || owner.tags.includes(state.show)) {
    return true;
  }
  return owner.results.find((result) => isInPlace(result, state))?.look.status === state.show;
}
