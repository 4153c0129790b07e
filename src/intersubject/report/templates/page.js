"use strict";
const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  const compare = heading.classList.contains("n") ? (a, b) => a - b : collator.compare;
  const keyed = Array.from(body.rows, (row) => [row.cells[heading.cellIndex].textContent, row]);
  // Empty cells go last in either direction.
  keyed.sort(([a], [b]) => (a === "") - (b === "") || direction * compare(a, b));
  body.replaceChildren();
  body.append(...keyed.map(([, row]) => row));
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => sortBy(heading));
}

const search = document.getElementById("search");
const searchable = Array.from(document.querySelectorAll("#edges tbody tr"), (row) => {
  const words = Array.from(row.querySelectorAll("td:not(.n)"), (cell) => cell.textContent);
  return [words.join("\n").toLowerCase(), row];
});

function filter() {
  const terms = search.value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const [text, row] of searchable) {
    row.hidden = !terms.every((term) => text.includes(term));
    shown += !row.hidden;
  }
  document.getElementById("matches").value = `${shown} of ${searchable.length} rows`;
}

search.addEventListener("input", filter);
filter();
