// Draws what the address says, and starts the page.

// Each draws its view. One that shows cases returns them as a sequence, for the dialog to step through:
// {noun, results, rowOf}. `rowOf` gives the row that shows a result, where that is not its own position.
const VIEWS = { causes: drawCauses, grid: drawGrid, results: drawResults, source: drawSource, jobs() {} };
const tabs = [...document.querySelectorAll("[role=tab]")];
const THEME_KEY = "accel-harness-theme";

let drawnView = ""; // the address of what is behind the dialog

function draw() {
  const state = readAddress();
  if (!Object.hasOwn(VIEWS, state.view)) {
    state.view = DEFAULTS.view;
  }
  drawFilters(state);

  // Opening a case or choosing a line leaves the view as it is, with its scroll position and its focus.
  const view = addressOf({ ...state, case: "", result: 1, line: "" });
  const viewChanges = view !== drawnView;
  if (viewChanges) {
    drawnView = view;
    drawView(state);
  }
  drawDetails(state);
  drawChosenLine(state);
  if (viewChanges) {
    keepFocus(state);
    restoreScroll();
  }
}

function drawView(state) {
  for (const tab of tabs) {
    const isSelected = tab.id === `tab-${state.view}`;
    tab.setAttribute("aria-selected", isSelected);
    tab.tabIndex = isSelected ? 0 : -1;
    find(`#${tab.getAttribute("aria-controls")}`).hidden = !isSelected;
  }
  find("#filters").hidden = state.view === "source" || state.view === "jobs";
  find("#file-search").hidden = !showsFileList(state);
  find("#pager").hidden = find("#filters").hidden && find("#file-search").hidden;
  sequence = VIEWS[state.view](state) ?? { noun: "case", results: [] };
  scrollToStart();
}

let lastFocused = null;

/** If the link that was followed has gone with its view, put the focus at the start of the new one. */
function keepFocus(state) {
  if (lastFocused && !state.case && !lastFocused.checkVisibility()) {
    const isListing = state.view === "source" && fileNamed(state.file);
    find(isListing ? "#listing-head h2" : `#tab-${state.view}`).focus({ preventScroll: true });
  }
}

function setUpTabs() {
  tabs.forEach((tab, index) => {
    const view = tab.getAttribute("aria-controls");
    tab.addEventListener("click", () => go({ view, page: 1, sort: "", file: "", line: "" }));
    tab.addEventListener("keydown", (event) => {
      const target = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1 }[event.key];
      if (target !== undefined && !event.altKey && !event.metaKey) {
        event.preventDefault();
        const next = tabs.at(target % tabs.length);
        next.focus();
        next.click();
      }
    });
  });
}

function setUpTheme() {
  const style = document.documentElement.style;
  style.colorScheme = withStorage((storage) => storage.getItem(THEME_KEY)) ?? "";
  find("#theme").addEventListener("click", () => {
    const systemIsDark = matchMedia("(prefers-color-scheme: dark)").matches;
    const isDark = style.colorScheme ? style.colorScheme === "dark" : systemIsDark;
    style.colorScheme = isDark ? "light" : "dark";
    withStorage((storage) => storage.setItem(THEME_KEY, style.colorScheme));
  });
}

/** A page in a sandbox, as some CI services show their artifacts, may not use the browser's storage. */
function withStorage(action) {
  try {
    return action(localStorage);
  } catch {
    return null;
  }
}

/** `/` goes to the search box, and the first press of Tab offers the first failure. */
function setUpShortcuts() {
  document.addEventListener("keydown", (event) => {
    const box = [find("#search"), find("#file-search")].find((each) => each.checkVisibility());
    if (event.key === "/" && box && event.target !== box) {
      event.preventDefault();
      box.focus();
    }
  });
  const [largest] = report.groups;
  if (largest?.tone === "bad") {
    const address = addressOf({ view: "causes", ...stateOfCase(exampleOf(largest)) });
    find("#first-failure").addEventListener("click", () => goTo(address));
    find("#first-failure").hidden = false;
  }
}

setUpTabs();
setUpTheme();
setUpShortcuts();
setUpFilters();
setUpPager();
setUpDetails();
followLinks();
bindSearchBox(find("#file-search"), "files");
document.addEventListener("focusin", (event) => (lastFocused = event.target));
document.addEventListener("scroll", saveScrollSoon, { capture: true, passive: true });
addEventListener("popstate", draw);
addEventListener("pageshow", () => drawFilters(readAddress())); // a browser may restore what the controls held
draw();
