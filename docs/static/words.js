"use strict";

// What a reader types, as a pattern for what the book prints.

const APOSTROPHES = "['’]";
const DASHES = "[-–−\\s]";
// Each pair is a spelling, and all that it stands for.
const SPELLINGS = [
  [/(?<=\p{L}{3})i[sz](?=e|a|ing)/giu, "i[sz]"],
  [/(?<=\p{L}{3})ou?r/giu, "ou?r"],
  [/cent(?:er|re)/gi, "cent(?:er|re)"],
  [/\bfig(?:ure|\\\.)?(?= |$)/gi, "fig(?:ure|\\.)?"],
  [new RegExp(APOSTROPHES, "g"), APOSTROPHES],
  [new RegExp(DASHES, "g"), DASHES],
];

// A hyphen parts words, so that "Nguyen-Widrow" finds "Nguyen and Widrow".
function cleaned(query) {
  return query.replace(/["“”\s]+|\(\)|(?<=\p{L})[-–](?=\p{L})/gu, " ").replace(/ +/g, " ").trim();
}

// A Latin word matches from its start, and a short one or a number only whole: "he" is not "head".
function pattern(words) {
  const literal = words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const spelt = SPELLINGS.reduce((text, [typed, any]) => text.replace(typed, any), literal);
  const start = /^[a-z\d]/i.test(words) ? "(?<![a-z\\d])" : "";
  const end = /\d$|^[a-z]{1,3}$/i.test(words) ? "(?![a-z\\d])" : "";
  return new RegExp(start + spelt + end, "gi");
}
