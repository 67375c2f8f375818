// The Source view's listing of one file: which backends reached each line.

const MARKS = {
  hit: { sign: "●", label: "reached" },
  partial: { sign: "◐", label: "partly reached" },
  missed: { sign: "○", label: "missed" },
  unmeasured: { sign: "?", label: "unmeasured" },
};

function drawListing(file) {
  find("#all-files").href = addressWith({ file: "", line: "" });
  fill(find("#listing-head h2"), wrappable(file.name));
  const gaps = report.gaps.filter((gap) => file.gapCounts[gap.key]);
  fill(find("#jumps"), gaps.map((gap) => jumpButton(file, gap)));

  const headings = [
    ...report.backends.map((name) => element("th", { scope: "col", class: "mark" }, element("span", {}, name))),
    element("th", { scope: "col", class: "number" }, "Line"),
    element("th", { scope: "col" }, "Source"),
  ];
  const addressOfFile = addressWith({ line: "" });
  const rows = file.lines.map((tokens, index) => listingRow(file, index + 1, tokens, addressOfFile));
  fillTable("#listing", [element("tr", {}, ...headings)], rows);
}

/** A button that counts the lines of one kind, and goes to the next stretch of them. */
function jumpButton(file, gap) {
  const isOfKind = (line) => file.remarks[line]?.gap === gap.key;
  const starts = Object.keys(file.remarks)
    .map(Number)
    .filter((line) => isOfKind(line) && !isOfKind(line - 1));
  const onclick = () => {
    const current = Number(readAddress().line);
    go({ line: starts.find((line) => line > current) ?? starts[0] }, { replace: true });
  };
  const label = `${counted(file.gapCounts[gap.key], "line")} ${gap.phrase} ↓`;
  return element("button", { type: "button", class: `pill gap-${gap.key}`, onclick }, label);
}

function listingRow(file, line, tokens, addressOfFile) {
  const remark = file.remarks[line];
  const row = element("tr", { id: `line-${line}`, class: remark && `gap-${remark.gap}` });
  report.backends.forEach((backend, column) => {
    let kind = file.marks[column][line];
    if (kind === "missed" && remark?.gap === "unmeasured") {
      kind = "unmeasured"; // the backend that it needs did not run, so nobody knows
    }
    const cell = element("td", { class: `mark ${kind ?? ""}` });
    if (kind) {
      cell.append(MARKS[kind].sign);
      cell.ariaLabel = `${backend}: ${MARKS[kind].label}`;
    }
    row.append(cell);
  });

  const source = element("td", { class: "source" }, highlighted(tokens));
  if (remark) {
    source.append(element("span", { class: "remark" }, remark.text));
  }
  const link = element("a", { href: `${addressOfFile}&line=${line}` }, line);
  row.append(element("td", { class: "number" }, link), source);
  return row;
}

/** `tokens` is [kind, text, kind, text, ...]. */
function highlighted(tokens) {
  const code = element("code");
  for (let index = 0; index < tokens.length; index += 2) {
    const [kind, text] = tokens.slice(index, index + 2);
    code.append(kind ? element("span", { class: kind }, text) : text);
  }
  return code;
}

/** Pick out the line that the address names, and bring it into sight. */
function drawChosenLine(state) {
  find("#listing [aria-current]")?.removeAttribute("aria-current");
  const row = state.view === "source" && document.getElementById(`line-${state.line}`);
  if (row) {
    row.setAttribute("aria-current", "location");
    row.scrollIntoView({ block: "center" });
  }
}
