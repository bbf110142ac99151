// Tables, as the page exports them and as a spreadsheet saves them again.

function downloadTable(name, rows) {
  const quoted = (cell) => `"${String(cell).replaceAll('"', '""')}"`;
  const text = rows.map((row) => `${row.map(quoted).join(",")}\r\n`).join("");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  link.download = name;
  link.click();
}

// A spreadsheet may drop the quote that keeps a name from running as a formula.
const nameKey = (name) => name.trim().replace(/^'/, "").normalize().toLowerCase();

// A function for each row, from a column's name to its cell; undefined if it has no such column.
async function readTable(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const text = new TextDecoder(bytes[0] === 0xff ? "utf-16le" : "utf-8").decode(bytes);
  const separator = text.match(/[,;\t]/)?.[0] ?? ",";
  const cell = new RegExp(`(?:"((?:[^"]|"")*)"|([^${separator}\r\n]*))(${separator}|\r\n?|\n|$)`, "gy");
  const rows = [[]];
  for (const [, inQuotes, bare, end] of text.matchAll(cell)) {
    rows.at(-1).push((inQuotes?.replaceAll('""', '"') ?? bare).trim());
    if (end !== separator) rows.push([]);
  }
  const [headers, ...body] = rows.filter((row) => row.some(Boolean));
  const columns = new Map(headers?.map((header, column) => [nameKey(header), column]));
  return body.map((row) => (name) => row[columns.get(nameKey(name))]);
}
