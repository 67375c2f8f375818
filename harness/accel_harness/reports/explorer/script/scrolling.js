// Where a view is scrolled to. A wide window scrolls inside the view, which a browser does not restore, so
// each entry of the history holds that position. A phone scrolls the whole page.

let pendingSave = null;

function scrollers() {
  return [...document.querySelectorAll("[role=tabpanel]:not([hidden]), [role=tabpanel]:not([hidden]) .scroller")];
}

function scrollToStart() {
  for (const scroller of scrollers()) {
    scroller.scrollTop = 0;
  }
  if (scrollY > 0) {
    scrollTo(0, Math.min(scrollY, find("header").offsetHeight));
  }
}

function saveScroll() {
  clearTimeout(pendingSave);
  history.replaceState({ scroll: scrollers().map((each) => [each.scrollLeft, each.scrollTop]) }, "");
}

/** Browsers limit how often the history may change. */
function saveScrollSoon() {
  clearTimeout(pendingSave);
  pendingSave = setTimeout(saveScroll, 100);
}

function restoreScroll() {
  scrollers().forEach((scroller, index) => {
    const position = history.state?.scroll[index];
    if (position) {
      scroller.scrollTo(...position);
    }
  });
}
