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

// So that "cell size" finds "cell_size: big".
function words(text) {
  return text.toLowerCase().replace(/[\s_:-]+/g, " ").trim();
}

function filter(form) {
  const rows = [...document.getElementById(form.dataset.table).tBodies[0].rows];
  const wanted = [...new FormData(form)].filter(([, value]) => value);
  for (const row of rows) {
    row.hidden = !wanted.every(([key, value]) =>
      key === "name" ? words(row.dataset.name).includes(words(value)) : row.dataset[key] === value,
    );
  }
  rows[0]?.closest(".long")?.scrollTo(0, 0);
  form.querySelector("output").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
}

for (const button of document.querySelectorAll(".sortable thead button")) {
  button.addEventListener("click", () => sortBy(button.closest("table"), button.parentElement));
}
// On a narrow screen the rows are cards, which have no headings to click.
for (const choice of document.querySelectorAll("select[data-sorts]")) {
  const table = document.getElementById(choice.form.dataset.table);
  choice.addEventListener("change", () => sortBy(table, table.tHead.rows[0].cells[choice.value]));
}
for (const form of document.querySelectorAll("form.filters")) {
  form.addEventListener("input", () => filter(form));
  form.addEventListener("submit", (event) => event.preventDefault());
  // A reset, and a return by Back, change the fields only after their events.
  form.addEventListener("reset", () => setTimeout(filter, 0, form));
  for (const event of ["pageshow", "popstate"]) addEventListener(event, () => setTimeout(filter, 0, form));
  filter(form);
}

for (const link of document.querySelectorAll('a[href^="#"]')) {
  link.addEventListener("click", (event) => {
    const target = document.getElementById(link.getAttribute("href").slice(1));
    target.closest("details")?.setAttribute("open", "");
    const form = target.querySelector("form.filters");
    if (form) {
      for (const field of form.querySelectorAll("[name]")) field.value = link.dataset[field.name] ?? "";
      filter(form);
    }
    // In a notebook the page has no address of its own, and the link would leave it.
    if (location.protocol === "about:") {
      event.preventDefault();
      target.scrollIntoView();
    }
  });
}

document.getElementById(location.hash.slice(1))?.closest("details")?.setAttribute("open", "");

// Paper cannot unfold.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details.fold:not([open])");
  const toggle = (open) => closed.forEach((part) => (part.open = open));
  toggle(true);
  addEventListener("afterprint", () => toggle(false), { once: true });
});
