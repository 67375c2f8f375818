// The dialog that shows one case: what went wrong first, then the command, then all the output.

let neighbours = { previous: null, next: null };
let lastShown = null;
let sequence; // what Previous and Next step through. main.js sets it as it draws a view

function addressOfCase(result) {
  return addressWith(stateOfCase(result));
}

function stateOfCase(result) {
  const number = result.case.results.indexOf(result);
  return { case: result.case.name, result: number + 1 };
}

function setUpDetails() {
  const dialog = find("#details");
  const close = () => go({ case: "", result: 1 });
  find("#close").addEventListener("click", close);
  find("#previous-case").addEventListener("click", () => stepTo(neighbours.previous));
  find("#next-case").addEventListener("click", () => stepTo(neighbours.next));
  dialog.addEventListener("close", () => {
    if (!dialog.open && readAddress().case) {
      close(); // the browser closed it, for Escape
    }
  });
  dialog.addEventListener("mousedown", (event) => {
    if (event.target === dialog) {
      event.preventDefault();
      close(); // its children fill it, so this was on the backdrop
    }
  });
  dialog.addEventListener("keydown", (event) => {
    if (!event.altKey && !event.metaKey && !event.shiftKey) {
      stepTo({ ArrowLeft: neighbours.previous, ArrowRight: neighbours.next }[event.key]);
    }
  });
}

function stepTo(result) {
  if (result) {
    const row = sequence.rowOf?.(result) ?? sequence.results.indexOf(result);
    go({ ...stateOfCase(result), page: pageOfRow(row) }, { replace: true }); // the view behind follows
    if (!find("#details").contains(document.activeElement)) {
      find("#details-title").focus(); // what had the focus belonged to the last case
    }
  }
}

/** Open, change or close the dialog. */
function drawDetails(state) {
  const dialog = find("#details");
  if (!state.case) {
    dialog.close();
    focusLinkTo(lastShown);
    lastShown = null;
    return;
  }
  const shown = caseNamed(state.case);
  fill(find("#details-title"), nodeId(state.case));
  const first = shown?.results[state.result - 1] ?? shown?.results[0];
  lastShown = first;
  drawSteps(first);
  if (shown) {
    const others = shown.results.filter((result) => result !== first);
    fill(find("#details-body"), [openResult(first), ...others.map(foldedResult), ...listNotes(shown)]);
  } else {
    fill(find("#details-body"), [element("p", { class: "empty" }, "This report has no such case.")]);
  }
  if (!dialog.open) {
    dialog.showModal();
  }
  find("#details-body").scrollTop = 0;
}

/** After stepping, the case that was closed is not the one that was opened. */
function focusLinkTo(result) {
  if (result) {
    const address = addressOfCase(result);
    const links = [...document.querySelectorAll("[role=tabpanel]:not([hidden]) a")];
    links.find((link) => link.getAttribute("href") === address)?.focus();
  }
}

function drawSteps(shown) {
  const { noun, results } = sequence;
  let index = results.indexOf(shown);
  if (index === -1) {
    index = results.findIndex((result) => result.case === shown?.case); // another job's result stands for it
  }
  neighbours = { previous: results[index - 1], next: results[index + 1] };
  find("#position").value = index === -1 ? "" : `${noun} ${index + 1} of ${results.length}`;
  setIdle(find("#previous-case"), !neighbours.previous);
  setIdle(find("#next-case"), !neighbours.next);
}

/** Which of the gate's lists the case is on, and why. */
function listNotes(shown) {
  const groups = report.groups.filter((group) => !group.error && shown.tags.includes(group.key));
  return groups.map((group) => {
    const link = element("a", { href: addressOf({ view: "results", show: group.total }) }, group.section);
    return element("p", { class: "result" }, "Counted in ", link, `: ${group.title}`);
  });
}

function openResult(result) {
  return element("div", { class: "result" }, element("p", {}, ...resultFacts(result)), ...resultBody(result));
}

function foldedResult(result) {
  const body = resultBody(result);
  if (body.length === 0) {
    return openResult(result);
  }
  return element("details", { class: "result" }, element("summary", {}, ...resultFacts(result)), ...body);
}

function resultFacts(result) {
  const job = result.job && `job ${result.job}`;
  const facts = [result.place, job, formatTime(result.start), formatDuration(result.seconds)];
  return [pill(result.look), " ", element("span", { class: "note" }, facts.filter(Boolean).join(" · "))];
}

function resultBody({ failure, text }) {
  const parts = [];
  if (failure) {
    const message = linesOf(failure.message).join("\n");
    parts.push(element("h3", {}, ...errorTitle(failure)));
    if (message) {
      parts.push(element("pre", { class: "message" }, message));
    }
    parts.push(commandBox(failure.command));
  }
  if (text) {
    parts.push(output(linesOf(text)));
  }
  return parts;
}

/** pytest's output, with the lines that it marks `E` and `>` picked out. */
function output(lines) {
  const block = element("pre", { class: "output" });
  for (const line of lines) {
    const isMarked = /^[E>] /.test(line);
    block.append(isMarked ? element("b", {}, line) : line, "\n");
  }
  return block;
}
