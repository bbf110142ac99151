// Exporting the answers, and loading an export again.

let lastExport = 0;

// The time, which is a second later for each export, gives every file a name of its own.
function exportSheet() {
  lastExport = Math.max(Date.now(), lastExport + 1000);
  const [day, time] = new Date(lastExport).toLocaleString("sv").split(" ");
  const name = `${task.name}-${mode.fileEnding}-${day}-${time.replaceAll(":", "")}.csv`;
  downloadTable(name, mode.rows());
  message = `Send back ${name}, from your downloads.`;
}

// Earlier sheets hold a file's name. This makes its code, as image_codes.py does.
async function codeOf(name) {
  if (/^img-[0-9a-f]{12}$/.test(name)) return name;
  const path = name.replace(/^'/, "").normalize().replaceAll("\\", "/").replace(/^\.\//, "");
  const hash = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(path));
  return `img-${new DataView(hash).getBigUint64(0).toString(16).padStart(16, "0").slice(0, 12)}`;
}

async function loadSheet(file) {
  const rows = [];
  for (const cell of await readTable(file)) {
    const image = task.codes.indexOf(await codeOf(cell("image") ?? ""));
    if (image >= 0) rows.push({ image, cell });
  }
  const found = mode.read(rows); // [image, question, answer], with no answer if it wasn't understood
  const unread = found.filter(([, , value]) => value === undefined);
  const understood = found.filter(([, , value]) => value !== undefined);
  const isOpen = ([image, question]) => progress.answerTo(image, question) === undefined;
  const taken = await settle(understood.filter((entry) => !isOpen(entry) && progress.differsFrom(entry)));
  change(() => {
    if (!found.length) return (message = `That file has no answers for these ${noun}s.`);
    if (!taken) return (message = "Nothing was loaded.");
    const added = understood.filter(isOpen);
    progress.record([...added, ...taken]);
    message = `Answers loaded: ${added.length + taken.length}.`;
    if (unread.length) message += ` Not understood: ${unread.length}, such as ${placeInWords(unread[0])}.`;
    if (added.length) showImage(unfinishedImages()[0] ?? progress.image);
  });
}

// Asks about each answer that the file has otherwise. Gives those to take, or null to load nothing.
async function settle(conflicts) {
  if (!conflicts.length) return [];
  const dialog = find("dialog");
  const form = dialog.querySelector("form");
  find("#conflicts").replaceChildren(...conflicts.map(conflictRow));
  for (const all of dialog.querySelectorAll("[data-all]")) {
    all.onclick = () => conflicts.forEach((_, number) => (form.elements[`conflict-${number}`].value = all.dataset.all));
  }
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((closed) => (dialog.onclose = closed));
  if (dialog.returnValue !== "load") return null;
  return conflicts.filter((_, number) => form.elements[`conflict-${number}`].value === "file");
}

function conflictRow([image, question, inFile], number) {
  const version = (side, title, value) => {
    const radio = Object.assign(element("input"), { type: "radio", name: `conflict-${number}`, value: side, required: true });
    const picture = hasTexts
      ? element("blockquote", "", pictures[image])
      : Object.assign(element("img"), { src: pictures[image], alt: "" });
    const figure = element("figure", "", picture, ...(mode.shapesOf?.(image, question, value) ?? []));
    return element("label", "", radio, ` ${title}: ${mode.inWords(question, value)}`, figure);
  };
  return element(
    "fieldset",
    "",
    element("legend", "", placeInWords([image, question])),
    version("here", "Here", progress.answerTo(image, question)),
    version("file", "In the file", inFile),
  );
}
