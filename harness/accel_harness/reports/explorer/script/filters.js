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
  const group = groupsByKey.get(state.group);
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

/** Whether a result is why its case is in a group, or in the total that has this key. */
function isMember(result, tag) {
  if (result.failure?.tags.includes(tag)) {
    return true;
  }
  return result.case.tags.some((key) => {
    const group = groupsByKey.get(key);
    return group && (key === tag || group.total === tag) && group.backends.includes(result.column.backend);
  });
}

/**
 * A function that chooses which of a case's results a row shows, or none if the search, the backend, the mode
 * or the job rules them all out. Its `tag` is the group or the total that is listed, if any.
 */
function resultChooser(state) {
  const words = searchPatterns(state.search).map((pattern) => ({ pattern, inText: textsWithWord(pattern) }));
  return (results, tag) => {
    const owner = results[0].case;
    const holdsWords = (result) => words.every(({ pattern, inText }) => inText[result.text] || isInName(pattern, owner));
    if (!results.some(holdsWords)) {
      return undefined;
    }
    const inPlace = results.filter((result) => isInPlace(result, state));
    const members = tag ? inPlace.filter((result) => isMember(result, tag)) : [];
    if (members.length > 0) {
      return members.find(holdsWords);
    }
    // That another job suppressed or skipped a case says nothing about it.
    return inPlace.find((result) => (result.failure || result.look === inPlace[0].look) && holdsWords(result));
  };
}

/**
 * The rows that the filters let through, so that each total lists as many as it counts. A status counts a case
 * once on each backend, however many jobs ran it there. A cause or one of the gate's lists counts it once.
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
  const showsList = report.groups.some((group) => group.total === state.show);
  const tags = [state.group, showsList && state.show].filter(Boolean);
  const status = showsList ? "" : state.show;
  let candidates = resultSets;
  if (tags.length > 0) {
    candidates = cases.filter((each) => tags.every((tag) => each.tags.includes(tag))).map((each) => each.results);
  }
  const found = [];
  for (const results of candidates) {
    const hasStatus = !status || results.find((result) => isInPlace(result, state))?.look.status === status;
    const result = hasStatus && choose(results, tags[0]);
    if (result) {
      found.push(result);
    }
  }
  return found;
}
