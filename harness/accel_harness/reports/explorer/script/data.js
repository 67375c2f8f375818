// The report's data, unpacked. case_data.py and source_data.py write it, and describe its shape.

const report = JSON.parse(find("#data").textContent);

/** What one job made of one case. */
class Result {
  constructor(owner, [look, column, job, start, seconds, text = 0, failure = null]) {
    this.case = owner;
    this.look = report.looks[look]; // {status, label, sign, tone, rank}
    this.column = report.columns[column]; // {backend, mode, rank}; no backend for a whole file
    this.job = report.jobs[job];
    this.start = start;
    this.seconds = seconds;
    this.text = text; // a number for `linesOf`: the output, or the reason why it did not run
    this.failure = failure; // {error, message, location, command, tags}
  }

  /** Such as "cuda compile". */
  get place() {
    return `${this.column.backend} ${this.column.mode}`.trim();
  }
}

/** What one node id names, or a whole file that gave no cases. A plain test has results on several backends. */
class Case {
  constructor([name, test, testLength, tags, ...results]) {
    this.name = name;
    this.test = test; // a number that the cases of one row of the grid share
    this.testLength = testLength;
    this.tags = report.tagSets[tags]; // the keys of the totals and groups that it counts in
    this.results = results.map((packed) => new Result(this, packed)); // on each backend, the decisive one first
  }

  /** The name less its backend and mode. */
  get testName() {
    const stem = this.name.slice(0, this.testLength);
    const hasOwnParameters = this.testLength < this.name.length && this.name[this.testLength] !== "[";
    return hasOwnParameters ? `${stem}]` : stem;
  }
}

/** Every case, the worst first. */
const cases = report.cases.map((packed) => new Case(packed));

/** What the verdict counts: for each case and backend, its results there. The worst come first. */
const resultSets = cases.flatMap(resultsByBackend).sort(([first], [second]) => first.look.rank - second.look.rank);

const decisiveResults = resultSets.map((results) => results[0]);

function resultsByBackend({ results }) {
  if (results.length === 1) {
    return [results];
  }
  const backends = new Set(results.map((result) => result.column.backend));
  return [...backends].map((backend) => results.filter((result) => result.column.backend === backend));
}

const groupsByKey = new Map(report.groups.map((group) => [group.key, group]));

const casesByTest = new Array(report.testCount);
for (const each of cases) {
  (casesByTest[each.test] ??= []).push(each);
}

const memory = new Map();

/** The last value of this name, if its inputs are the same. So turning a page filters and sorts nothing. */
function remembered(name, inputs, compute) {
  const key = JSON.stringify(inputs);
  if (memory.get(name)?.key !== key) {
    memory.set(name, { key, value: compute() });
  }
  return memory.get(name).value;
}

/** Tracebacks share most of their lines, so the page holds each line once. */
function linesOf(text) {
  return report.texts[text].map((line) => report.lines[line]);
}

function caseNamed(name) {
  return cases.find((each) => each.name === name);
}

function fileNamed(name) {
  return report.files.find((file) => file.name === name);
}
