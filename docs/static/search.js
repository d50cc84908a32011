"use strict";

// Finds the sections of PASSAGES that hold every word of the query.

const BEFORE = 60; // characters of a snippet before its match
const SNIPPET = 220;

// A heading counts most, and the more so the shorter it is. Then a whole phrase, and then words.
function score({ heading, text }, phrase, words) {
  const count = (wanted, within) => within.match(wanted)?.length ?? 0;
  if (!words.every((word) => count(word, `${heading} ${text}`))) return 0;
  const named = words.every((word) => count(word, heading)) ? 100 + 100 / heading.length : 0;
  return 1 + named + 100 * count(phrase, heading) + Math.min(count(phrase, text), 20);
}

function result({ page, anchor, title, heading, text }, query, patterns) {
  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const place = patterns.map((each) => text.search(each)).find((each) => each >= 0) ?? 0;
  const from = place > BEFORE ? place - BEFORE : 0;
  const snippet = text.slice(from, from + SNIPPET);
  const item = element("li");
  item.append(
    element("a", {
      href: `${page}?mark=${encodeURIComponent(query)}#${anchor}`,
      textContent: heading === title ? title : `${title} › ${heading}`,
    }),
    element("p", { textContent: `${from ? "…" : ""}${snippet}${text[from + SNIPPET] ? "…" : ""}` }),
  );
  return item;
}

function search(query) {
  const phrase = pattern(query);
  const words = query.split(" ").map(pattern);
  const found = PASSAGES.map((passage) => [score(passage, phrase, words), passage])
    .filter(([points]) => points)
    .sort(([a], [b]) => b - a);
  const items = found.map(([, passage]) => result(passage, query, [phrase, ...words]));
  document.getElementById("found").append(...items);
  document.getElementById("search-count").textContent = `Sections found: ${items.length}.`;
  document.querySelector(".bd-search-container input").value = query;
}

const asked = new URLSearchParams(location.search).get("q") ?? "";
const query = cleaned(asked);
if (query) search(query);
