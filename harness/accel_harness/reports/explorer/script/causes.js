// The Causes view: a card for each cause of failures, and for each reason why cases did not run.

/** Returns what the dialog steps through: one example of each group. */
function drawCauses(state) {
  const matches = matchingGroups(state.search);
  const children = [];
  let section = null;
  for (const match of pageOf(matches, state, "group")) {
    if (match.group.section !== section) {
      section = match.group.section;
      children.push(element("h2", {}, section));
    }
    children.push(groupCard(match));
  }
  if (matches.length === 0) {
    children.push(element("p", { class: "empty card" }, whyNoGroup(state)));
  }
  fill(find("#causes"), children);
  return { noun: "group", results: matches.map((match) => match.example) };
}

function whyNoGroup(state) {
  if (state.search) {
    return "Nothing matches.";
  }
  return report.ok ? "No case failed, and every case ran." : "No case failed. The problems above fail the gate.";
}

/**
 * The groups that a search finds, each as {group, count, example, search}. One that holds the words in its
 * title is found whole. Of any other, the cases that hold them are.
 */
function matchingGroups(search) {
  const patterns = searchPatterns(search);
  const resultsByGroup = new Map(report.groups.map((group) => [group.key, []]));
  if (patterns.length > 0) {
    const choose = resultChooser({ ...NO_FILTERS, search });
    for (const each of cases) {
      for (const tag of each.tags) {
        const result = resultsByGroup.has(tag) && choose(each.results, tag);
        if (result) {
          resultsByGroup.get(tag).push(result);
        }
      }
    }
  }
  const found = [];
  for (const group of report.groups) {
    const results = resultsByGroup.get(group.key);
    if (results.length === group.count || patterns.every((pattern) => pattern.test(group.title))) {
      found.push({ group, count: group.count, example: exampleOf(group), search: "" });
    } else if (results.length > 0) {
      found.push({ group, count: results.length, example: results[0], search });
    }
  }
  return found;
}

function exampleOf(group) {
  const [caseNumber, resultNumber] = group.example;
  return cases[caseNumber].results[resultNumber];
}

function groupCard({ group, count, example, search }) {
  const title = group.error ? errorTitle(group) : [group.title];
  if (group.isNew) {
    title.push(element("span", { class: `pill ${group.tone}` }, "new"));
  }
  const card = element(
    "article",
    { class: `card group ${group.tone}` },
    element("span", { class: "count", "aria-hidden": "true" }, count),
    element("h3", {}, ...title),
    element("p", { class: "note" }, search ? `The search finds ${count} of ${group.extent}` : group.extent),
  );
  const failure = search ? example.failure : null; // the group's own example may not be among those found
  const message = failure ? linesOf(failure.message)[0] : group.message;
  if (message) {
    card.append(element("pre", { class: "message" }, message));
  }
  if (group.command) {
    card.append(commandBox(failure?.command ?? group.command));
  }

  const label = count > 1 ? "Such as " : "";
  const open = element("a", { href: addressOfCase(example), class: "open" }, example.case.name);
  const links = element("p", { class: "links" }, element("span", { class: "note" }, label, open));
  if (count > 1) {
    const address = addressOf({ view: "results", group: group.key, search });
    links.append(element("a", { href: address, class: "all" }, `${search ? "These" : "All"} ${count} cases`));
  }
  card.append(links);
  return card;
}

/** Such as "KeyError at lib/a.py:12". The place is a link if the page holds that file. */
function errorTitle({ error, location }) {
  if (!location) {
    return [error];
  }
  const colon = location.lastIndexOf(":");
  const file = location.slice(0, colon);
  const text = element("code", {}, ...wrappable(location));
  if (!fileNamed(file)) {
    return [error, " at ", text];
  }
  const address = addressOf({ view: "source", file, line: location.slice(colon + 1) });
  return [error, " at ", element("a", { href: address }, text)];
}
