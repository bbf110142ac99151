// What labelling and marking share: a list of questions for each image, and the way through them.

const find = (selector) => document.querySelector(selector);
const task = JSON.parse(find("#task").textContent);
const { questions, pictures } = task;
const sheet = JSON.parse(atob(task.sheet));
const progress = new Progress(task.key);
const viewer = new Viewer(find("#stage"), find("#frame"));

let mode; // what `start` was given
let shownImage;
let message = ""; // stands until the next action

const answerTo = (question) => progress.answerTo(progress.image, question);
const openQuestions = (image) =>
  [...questions.keys()].filter((question) => progress.answerTo(image, question) === undefined);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function button(text, action, key) {
  const made = element("button", "", text);
  if (key) made.dataset.key = key;
  made.onclick = () => change(action);
  return made;
}

function clearButton(question) {
  const made = button("clear", () => answer(question, undefined));
  made.className = "clear";
  return made;
}

// Every change starts from what is stored, so that two tabs don't write over each other.
function change(action) {
  progress.load();
  message = "";
  action();
  progress.save();
  draw();
}

// It never scrolls and never turns to another image, since the pointer may be about to click again.
function answer(question, value) {
  progress.record([[progress.image, question, value]]);
  progress.question = question;
}

// Keys lead on to the next open question, but stay on an answer that they have only changed.
function answerByKey(asked, value) {
  const wasOpen = asked.some((question) => answerTo(question) === undefined);
  progress.record(asked.map((question) => [progress.image, question, value]));
  if (wasOpen && !showNextOpen() && mode.turnsPages) showImage(progress.image + 1);
}

function showNextOpen() {
  const open = openQuestions(progress.image);
  if (open.length) showQuestion(open.find((question) => question > progress.question) ?? open[0]);
  return open.length > 0;
}

function showImage(image) {
  if (image < 0 || image >= pictures.length) return;
  progress.image = image;
  progress.question = openQuestions(image)[0] ?? 0;
}

function showQuestion(question) {
  if (question < 0 || question >= questions.length) return;
  progress.question = question;
  find("#questions").children[question].scrollIntoView({ block: "nearest" });
}

// The first open question of the first unfinished image; from there, that of the next one.
function showSkipped() {
  const unfinished = [...pictures.keys()].filter((image) => openQuestions(image).length);
  if (!unfinished.length) return;
  const isThere = progress.image === showSkipped.last;
  showImage((isThere ? unfinished.find((image) => image > progress.image) : null) ?? unfinished[0]);
  showSkipped.last = progress.image;
  showQuestion(progress.question);
}

function undo() {
  progress.undo();
  showQuestion(progress.question);
}

function exportSheet() {
  const name = `${task.name}-${mode.fileEnding}.csv`;
  downloadTable(name, mode.rows());
  message = `Send back ${name}, from your downloads.`;
}

async function loadSheet(file) {
  const images = new Map(sheet.ids.map((id, image) => [nameKey(id), image]));
  const rows = (await readTable(file))
    .map((cell) => ({ cell, image: images.get(nameKey(cell("image") ?? "")) }))
    .filter(({ image }) => image !== undefined);
  change(() => {
    const { entries, unread } = mode.read(rows);
    // What was answered here is kept, as the file may be an older export.
    const isOpen = ([image, question]) => progress.answerTo(image, question) === undefined;
    const differs = ([image, question, value]) =>
      JSON.stringify(progress.answerTo(image, question) ?? value) !== JSON.stringify(value);
    const added = entries.filter(isOpen);
    const clashes = entries.filter(differs).length;
    progress.record(added);
    message = `Answers loaded: ${added.length}.`;
    if (clashes) message += ` Kept as they are here: ${clashes}.`;
    if (unread) message += ` Not understood: ${unread}.`;
    if (!entries.length && !unread) message = "That file has no answers for these images.";
    if (added.length) showImage([...pictures.keys()].find((image) => openQuestions(image).length) ?? 0);
  });
}

function standing(done) {
  if (!progress.isStored) return "This browser saves nothing. Export before you close the page.";
  if (done === pictures.length) return "All done. Press Export, and send the file back.";
  const open = openQuestions(progress.image).length;
  if (!open && progress.image + 1 === pictures.length) return "Some images are unfinished. Press Skipped.";
  return open ? mode.prompt(open) : "This image is done, and saved. Press Next.";
}

function draw() {
  const { image } = progress;
  const sections = [...find("#questions").children];
  const done = [...pictures.keys()].filter((other) => !openQuestions(other).length).length;
  if (image !== shownImage) {
    const [width, height] = task.sizes[image];
    document.body.style.setProperty("--tallness", height / width);
    viewer.show(pictures[image], [width, height]);
    mode.turned();
    if (shownImage !== undefined || !progress.isEmpty) {
      find("main").scrollTop = Math.min(find("main").scrollTop, sections[0].offsetTop);
      sections[progress.question].scrollIntoView({ block: progress.question ? "nearest" : "start" });
    }
    shownImage = image;
  }
  find("#place").textContent = `Image ${image + 1} of ${pictures.length}`;
  find("#count").textContent = `${done} done`;
  Object.assign(find("progress"), { max: pictures.length, value: done });
  find("#notice").textContent = message || standing(done);
  find("#notice").classList.toggle("urgent", !progress.isStored);
  find("#back").disabled = image === 0;
  find("#next").disabled = image + 1 === pictures.length;
  find("#skipped").disabled = done === pictures.length;
  find("#next").classList.toggle("due", !openQuestions(image).length && done < pictures.length);
  find("#export").classList.toggle("due", done === pictures.length);
  sections.forEach((section, question) => {
    const isAnswered = answerTo(question) !== undefined;
    section.setAttribute("aria-current", question === progress.question);
    section.classList.toggle("answered", isAnswered);
    section.querySelector(".clear").disabled = !isAnswered;
  });
  mode.draw(sections);
}

const ACTIONS = {
  arrowleft: () => showImage(progress.image - 1),
  arrowright: () => showImage(progress.image + 1),
  arrowup: () => showQuestion(progress.question - 1),
  arrowdown: () => showQuestion(progress.question + 1),
  delete: () => answer(progress.question, undefined),
  s: showSkipped,
  u: undo,
  backspace: undo,
  e: exportSheet,
  "+": () => viewer.zoomBy(1.5),
  "=": () => viewer.zoomBy(1.5),
  "-": () => viewer.zoomBy(1 / 1.5),
  z: () => viewer.fit(),
};
const KEYS_OF_BUTTONS = {
  back: "arrowleft", next: "arrowright", skipped: "s", undo: "u", export: "e",
  "zoom-in": "+", "zoom-out": "-", fit: "z",
};

function pressed(event) {
  let key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey) key = key === "z" && !event.shiftKey ? "u" : "";
  const action = mode.actionOf(key) ?? ACTIONS[key];
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not answer the following questions too.
  if (!event.repeat || key.startsWith("arrow")) change(action);
}

// Folding a help text moves the list, so the rest of that double click would hit something else.
function dropStrayClick(event) {
  if (event.detail <= 1) dropStrayClick.first = event.target;
  else if (event.target !== dropStrayClick.first) event.stopPropagation();
}

function start(given) {
  mode = given;
  find("#help").open = innerWidth > 520; // on a phone it would hide the first question
  find("#questions").append(...questions.map(mode.section));
  for (const [id, key] of Object.entries(KEYS_OF_BUTTONS)) {
    find(`#${id}`).onclick = () => change(ACTIONS[key]);
  }
  find("#load").onclick = () => find("#file").click();
  find("#file").onchange = async ({ target }) => {
    if (target.files.length) await loadSheet(target.files[0]);
    target.value = "";
  };
  document.addEventListener("keydown", pressed);
  document.addEventListener("click", dropStrayClick, { capture: true });
  addEventListener("storage", () => {
    progress.load();
    draw();
  });
  addEventListener("beforeunload", (event) => {
    if (!progress.isStored && !progress.isEmpty) event.preventDefault();
  });
  progress.save(); // which shows at once whether this browser stores anything
  draw();
}
