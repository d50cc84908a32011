"use strict";

// Sphinx links to a heading only if the query is half of its text, and it ignores "he".
// So every heading that holds the query's words is put before Sphinx's own results.
function searchHeadingsFirst() {
  const searchPages = Search._performSearch;
  Search._performSearch = (query, ...terms) => {
    const headings = findHeadings(query);
    const isWorthShowing = ([page, , anchor, , , , kind]) => {
      // "he" is part of "theory", but no one means that.
      if (kind === "object") return query.trim().length > 2;
      return !headings.some((found) => found[0] === page && (!anchor || found[2] === anchor));
    };
    // Results are shown from the last to the first.
    return [...searchPages(query, ...terms).filter(isWorthShowing), ...headings.reverse()];
  };
}

// Results in Sphinx's form: page, title, anchor, description, score, file and kind.
function findHeadings(query) {
  const { alltitles, docnames, filenames, titles } = Search._index;
  const wanted = wordsOf(query);
  const results = [];
  for (const [heading, places] of Object.entries(alltitles)) {
    const words = wordsOf(heading);
    if (!wanted.length || !wanted.every((word) => words.includes(word))) continue;
    // The manual comes before the notebooks. Then a heading that names the word early wins.
    const place = words.indexOf(wanted[0]);
    for (const [page, id] of places) {
      const score = (docnames[page].startsWith("docs/") ? 200 : 100) - place;
      const title = id ? `${titles[page]} > ${heading}` : heading;
      results.push([docnames[page], title, id ? `#${id}` : "", null, score, filenames[page], "title"]);
    }
  }
  return results.sort((a, b) => b[4] - a[4]);
}

function wordsOf(text) {
  return text.toLowerCase().match(/[\p{Letter}\p{Number}]+/gu) ?? [];
}

// A match in a page's text has no anchor, and may be many screens down.
function showFirstMatch() {
  if (location.hash) return;
  const matches = [...document.querySelectorAll(".bd-article span.highlighted")];
  const first = matches.find((match) => !match.closest("details:not([open]), .onlyprint"));
  first?.scrollIntoView({ block: "center", behavior: "instant" });
}

// A phone would shrink the linked file to its screen again, so show it in a box that scrolls.
function enlargeFigure(event) {
  const link = event.target.closest("a[href*=_images]:has(> img)");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const image = Object.assign(new Image(), { src: link.href, alt: link.querySelector("img").alt });
  const button = Object.assign(document.createElement("button"), { textContent: "Close" });
  const box = Object.assign(document.createElement("dialog"), { className: "enlarged" });
  box.append(button, image);
  box.addEventListener("click", () => box.close());
  box.addEventListener("close", () => box.remove());
  document.body.append(box);
  box.showModal();
}

// A narrow table would break 1e-13 at its hyphen.
function keepNumbersWhole() {
  for (const cell of document.querySelectorAll(".bd-article td")) {
    if (/^[-+.,\de]+$/.test(cell.textContent.trim())) cell.style.whiteSpace = "nowrap";
  }
}

// This script loads before Sphinx's search, so this listener runs before the search starts.
document.addEventListener("DOMContentLoaded", () => {
  if (DOCUMENTATION_OPTIONS.pagename === "search") {
    searchHeadingsFirst();
  } else {
    // Sphinx marks no matches on a page that loads its search, and the theme loads it on all.
    SphinxHighlight.highlightSearchWords();
    setTimeout(showFirstMatch, 100); // the marks come a moment later
  }
});
document.addEventListener("DOMContentLoaded", keepNumbersWhole);
document.addEventListener("click", enlargeFigure);
