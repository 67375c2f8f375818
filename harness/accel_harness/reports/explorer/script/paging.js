// Showing a long list a page at a time, and sorting it by a column.

const PAGE_SIZE = 50;
let shownPage = 1;

function setUpPager() {
  for (const [selector, step] of [["#previous", -1], ["#next", 1]]) {
    find(selector).addEventListener("click", (event) => {
      if (!isIdle(event.target)) {
        go({ page: shownPage + step });
      }
    });
  }
}

/** The items on the state's page. Also makes the pager say which they are. */
function pageOf(items, state, noun) {
  const lastPage = Math.max(1, Math.ceil(items.length / PAGE_SIZE));
  shownPage = Math.min(Math.max(parseInt(state.page, 10) || 1, 1), lastPage);
  const first = (shownPage - 1) * PAGE_SIZE;
  const shown = items.slice(first, first + PAGE_SIZE);

  const all = counted(items.length, noun);
  find("#range").value = lastPage > 1 ? `${first + 1}–${first + shown.length} of ${all}` : all;
  find("#pager").classList.toggle("single", lastPage === 1);
  setIdle(find("#previous"), shownPage === 1);
  setIdle(find("#next"), shownPage === lastPage);
  return shown;
}

function pageOfRow(row) {
  return Math.floor(row / PAGE_SIZE) + 1;
}

// A sortable column is {key, label, value, largestFirst, numeric}, where `value` takes an item.

/** The items in the order that `sort` names. Those with no value come last either way. */
function sortedBy(items, columns, sort) {
  const column = columns.find((each) => each.key === sort.replace(/^-/, ""));
  if (!column) {
    return items;
  }
  const direction = sort.startsWith("-") ? -1 : 1;
  const values = items.map(column.value);
  const positions = values.map((_, position) => position).filter((position) => values[position] !== null);
  positions.sort((first, second) => direction * compare(values[first], values[second]));
  const unvalued = items.filter((_, position) => values[position] === null);
  return positions.map((position) => items[position]).concat(unvalued);
}

function compare(first, second) {
  if (first < second) {
    return -1;
  }
  return first > second ? 1 : 0;
}

/** A row of headings, each a button that sorts by its column, or turns the order round. */
function sortableHeadings(columns, sort) {
  const headings = columns.map((column) => {
    const ascending = column.key;
    const descending = `-${column.key}`;
    const [first, second] = column.largestFirst ? [descending, ascending] : [ascending, descending];
    const onclick = () => {
      go({ sort: sort === first ? second : first, page: 1 });
      find("[role=tabpanel]:not([hidden]) [aria-sort] button").focus(); // the pressed one was replaced
    };
    const order = { [ascending]: "ascending", [descending]: "descending" }[sort];
    const attributes = {
      scope: "col",
      class: column.numeric && "number",
      "data-column": column.key,
      "aria-sort": order,
    };
    return element("th", attributes, element("button", { type: "button", onclick }, column.label));
  });
  return element("tr", {}, ...headings);
}
