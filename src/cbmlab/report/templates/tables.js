"use strict";

function sortBy(table, heading) {
  const rising = heading.getAttribute("aria-sort") !== "ascending";
  table.querySelectorAll("[aria-sort]").forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return [cell.dataset.value === undefined ? cell.textContent : parseFloat(cell.dataset.value), row];
  });
  keyed.sort(([a], [b]) => {
    // Undefined figures go last, whichever way the rest run.
    if (Number.isNaN(a) || Number.isNaN(b)) return Number.isNaN(a) - Number.isNaN(b);
    const order = typeof a === "string" ? a.localeCompare(b, undefined, { numeric: true }) : a - b;
    return rising ? order : -order;
  });
  table.tBodies[0].append(...keyed.map(([, row]) => row));
}

function filter(form) {
  const rows = [...document.getElementById(form.dataset.table).tBodies[0].rows];
  const wanted = [...new FormData(form)].filter(([, value]) => value);
  for (const row of rows) {
    row.hidden = !wanted.every(([key, value]) =>
      key === "name"
        ? row.dataset.name.toLowerCase().includes(value.trim().toLowerCase())
        : row.dataset[key] === value,
    );
  }
  form.querySelector("output").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
}

for (const button of document.querySelectorAll(".sortable thead button")) {
  button.addEventListener("click", () => sortBy(button.closest("table"), button.parentElement));
}
for (const form of document.querySelectorAll("form.filters")) {
  form.addEventListener("input", () => filter(form));
  form.addEventListener("submit", (event) => event.preventDefault());
  filter(form);
}

// Each image is stored once, however many concepts show it.
const thumbnails = new Map(JSON.parse(document.getElementById("thumbnails")?.textContent ?? "[]"));
for (const image of document.querySelectorAll("img[data-thumbnail]")) {
  image.src = thumbnails.get(image.dataset.thumbnail);
}
