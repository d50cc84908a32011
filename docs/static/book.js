"use strict";

// Wrap each match in the text under this element, outside formulas.
function wrapMatches(root, wanted, className) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  for (const text of texts.filter((each) => !each.parentElement.closest(".math, script, style"))) {
    for (const match of [...text.data.matchAll(wanted)].reverse()) {
      const range = new Range();
      range.setStart(text, match.index);
      range.setEnd(text, match.index + match[0].length);
      range.surroundContents(Object.assign(document.createElement("span"), { className }));
    }
  }
}

// Mark what a search found. A match may be many screens below its section's heading.
function showMatches() {
  const query = new URLSearchParams(location.search).get("mark");
  if (!query) return;
  const section = document.getElementById(location.hash.slice(1)) ?? document.body;
  const article = document.querySelector(".bd-article");
  const isPhrase = pattern(query).test(section.textContent);
  for (const words of isPhrase ? [query] : query.split(" ")) {
    wrapMatches(article, pattern(words), "highlighted");
  }
  const matches = [...section.querySelectorAll("span.highlighted")];
  const first = matches.find((match) => !match.closest("details:not([open]), .onlyprint"));
  setTimeout(() => first?.scrollIntoView({ block: "center", behavior: "instant" }), 100);
}

// Say so above each box that is too wide. Formulas are set late, so watch for changes of size.
function cueScrolling() {
  const boxes = ".pst-scrollable-table-container, div.math, .output.text_html, p:has(span.math)";
  for (const box of document.querySelectorAll(`.bd-article :is(${boxes})`)) {
    const cue = Object.assign(document.createElement("div"), { className: "scroll-cue" });
    cue.textContent = "Scroll sideways for more →";
    const parts = () => [box, ...box.querySelectorAll("mjx-container[display]")];
    const isCut = (part) => part.scrollWidth > part.clientWidth + 1;
    const update = () => (parts().some(isCut) ? box.before(cue) : cue.remove());
    new ResizeObserver(update).observe(box);
    new MutationObserver(update).observe(box, { childList: true, subtree: true });
    document.fonts.addEventListener("loadingdone", update);
  }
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

// A narrow table would break 1e-13 at its hyphen, and 2 × 10⁻⁹ at its spaces.
function keepNumbersWhole() {
  for (const cell of document.querySelectorAll(".bd-article :is(td, th)")) {
    wrapMatches(cell, /[\d.]+(e[-+]\d+| × 10[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+)/g, "number");
  }
}

// On a phone, a list of contents is a drawer over the page.
function closeDrawer(event) {
  event.target.closest("dialog a[href]")?.closest("dialog").close();
}

document.addEventListener("DOMContentLoaded", () => {
  keepNumbersWhole();
  showMatches();
  cueScrolling();
});
document.addEventListener("click", enlargeFigure);
document.addEventListener("click", closeDrawer);
