// All of the page's state is in its address, after the `#`, so links, reloading and Back just work.
// A control never draws anything: it calls `go`, and main.js draws what the address says.

const NO_FILTERS = { search: "", show: "", backend: "", mode: "", job: "", group: "" };
const DEFAULTS = {
  view: report.ok ? "grid" : "causes",
  ...NO_FILTERS,
  sort: "", // a column's key, with "-" in front for descending
  page: "1",
  case: "", // the case in the dialog
  result: "1", // which of its jobs' results to show first
  files: "", // the search among the source files
  file: "",
  line: "",
};

function readAddress() {
  const written = new URLSearchParams(location.hash.slice(1));
  const state = {};
  for (const [key, fallback] of Object.entries(DEFAULTS)) {
    state[key] = written.get(key) ?? fallback;
  }
  return state;
}

/** The address of the present state with some changes. */
function addressWith(changes) {
  return addressOf({ ...readAddress(), ...changes });
}

/** The address of a state. What it does not name has its default, so no filter is carried over. */
function addressOf(state) {
  const written = new URLSearchParams();
  for (const [key, value] of Object.entries({ view: DEFAULTS.view, ...state })) {
    if (key === "view" || String(value) !== DEFAULTS[key]) {
      written.set(key, value);
    }
  }
  // These are legal after the `#`, and keep a path or a node id readable.
  return "#" + written.toString().replaceAll("%2F", "/").replaceAll("%3A", ":");
}

/** Change the state. With `replace`, Back skips the state that is left. */
function go(changes, { replace = false } = {}) {
  goTo(addressWith(changes), { replace });
}

function goTo(address, { replace = false } = {}) {
  if (replace || address === location.hash) {
    history.replaceState(null, "", address);
  } else {
    saveScroll();
    history.pushState(null, "", address);
  }
  draw();
  saveScrollSoon();
}

/** Keep a search box and a key of the state in step. One search is one step for Back, not one a letter. */
function bindSearchBox(box, key) {
  box.addEventListener("input", () => {
    const isRefining = readAddress()[key] !== "" && box.value !== "";
    go({ [key]: box.value, page: 1 }, { replace: isRefining });
  });
}

/** Follow the page's own links at once. A click with a modifier still opens a new tab. */
function followLinks() {
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey && !event.altKey) {
      event.preventDefault();
      goTo(link.getAttribute("href"));
    }
  });
}
