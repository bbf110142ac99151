// What labelling and marking share: a list of questions for each image, and the way through them.

const find = (selector) => document.querySelector(selector);
const task = JSON.parse(find("#task").textContent);
const { questions, pictures, noun } = task;
const hasTexts = noun === "text"; // `pictures` then holds them
const progress = new Progress(task.key);
const viewer = new Viewer(find("#stage"), find("#frame"));

let mode; // what `start` was given
let shownImage;
let message = ""; // stands until the next action

const answerTo = (question) => progress.answerTo(progress.image, question);
const openQuestions = (image) =>
  [...questions.keys()].filter((question) => progress.answerTo(image, question) === undefined);
const unfinishedImages = () => [...pictures.keys()].filter((image) => openQuestions(image).length);
const placeInWords = ([image, question]) => `“${questions[question].title}” of ${noun} ${image + 1}`;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function definition([name, text]) {
  return element("p", "definition", name && element("b", "", `${name}: `), text);
}

// A click in the list never scrolls it, since the pointer may be about to click again.
function button(question, text, action, key) {
  const made = element("button", "", text);
  if (key) made.dataset.key = key;
  made.onclick = (event) =>
    change(() => {
      choose(question);
      action(question);
      mustReveal = event.detail === 0; // pressed by a key
    });
  return made;
}

function clearButton(question) {
  const made = button(question, "clear", clear);
  made.className = "clear";
  return made;
}

// Every change starts from what is stored, so that two tabs don't write over each other.
function change(action) {
  progress.load();
  message = "";
  mustReveal = false;
  action();
  progress.save();
  draw();
  if (mustReveal) revealChosen();
  restFocus();
}

// No answer turns the page.
function answer(question, value) {
  progress.record([[progress.image, question, value]]);
  chooseNextOpen();
}

function clear(question) {
  progress.record([[progress.image, question, undefined]]);
}

function showImage(image) {
  if (image < 0 || image >= pictures.length) return;
  progress.image = image;
  lastChosen = -1;
  choose(openQuestions(image)[0] ?? mode.chosenWhenFinished);
}

// The first open question of the first unfinished image; from there, that of the next one.
function showSkipped() {
  const unfinished = unfinishedImages();
  if (!unfinished.length) return;
  const isThere = progress.image === showSkipped.last;
  showImage((isThere ? unfinished.find((image) => image > progress.image) : null) ?? unfinished[0]);
  showSkipped.last = progress.image;
}

function undo() {
  const step = progress.undo();
  if (!step) return (message = "There is nothing to undo.");
  const [image, question] = step[0];
  showImage(image);
  choose(question);
  const value = answerTo(question);
  const restored = value === undefined ? "open again" : `back to ${mode.inWords(question, value)}`;
  const others = step.length > 1 ? `, and ${step.length - 1} more` : "";
  message = `Undone: ${placeInWords(step[0])} is ${restored}${others}.`;
}

function standing(done) {
  if (!progress.isStored) return "This browser saves nothing. Export before you close the page.";
  const prompt = mode.prompt();
  if (prompt) return prompt;
  if (done === pictures.length) return "All done. Press Export, and send the file back.";
  if (progress.image + 1 === pictures.length) return `Some ${noun}s are unfinished. Press Skipped.`;
  return `This ${noun} is done, and saved. Press Next.`;
}

function draw() {
  const { image } = progress;
  const sections = [...find("#questions").children];
  const done = pictures.length - unfinishedImages().length;
  if (image !== shownImage) {
    const [width, height] = task.sizes[image];
    document.body.style.setProperty("--tallness", height / width);
    if (hasTexts) Object.assign(find("#text"), { textContent: pictures[image], scrollTop: 0 });
    else viewer.show(pictures[image], [width, height]);
    mode.turned();
    find("main").scrollTop = Math.min(find("main").scrollTop, sections[0].offsetTop);
    shownImage = image;
  }
  find("#place").textContent = `${hasTexts ? "Text" : "Image"} ${image + 1} of ${pictures.length}`;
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
    section.setAttribute("aria-current", question === chosen);
    section.classList.toggle("answered", isAnswered);
    section.querySelector(".clear").disabled = !isAnswered;
  });
  mode.draw(sections);
}

const ACTIONS = {
  arrowleft: () => showImage(progress.image - 1),
  arrowright: () => showImage(progress.image + 1),
  enter: () => showImage(progress.image + 1),
  arrowup: () => chooseNeighbour(-1),
  arrowdown: () => chooseNeighbour(1),
  escape: () => choose(null),
  delete: () => onChosen(clear),
  backspace: () => onChosen(clear),
  s: showSkipped,
  u: undo,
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

function actionFor(key, target) {
  const pressesControl = [" ", "enter"].includes(key) && target.matches("button, summary");
  if (!pressesControl) return mode.actionOf(key) ?? ACTIONS[key];
  const isHidden = target.matches("section button") && !(isInSight(target) && isChosenInSight());
  return isHidden ? () => choose(chosen) : null;
}

function pressed(event) {
  if (find("dialog").open) return;
  let key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey) key = key === "z" && !event.shiftKey && !event.altKey ? "u" : "";
  const action = actionFor(key, event.target);
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not answer the following questions too.
  if (!event.repeat || key.startsWith("arrow")) change(action);
}

// The rest of a double click must not hit what a folding text has moved there, nor skip a new image.
function dropStrayClick(event) {
  if (event.detail <= 1) {
    dropStrayClick.first = event.target;
    dropStrayClick.movesOn = event.target.matches("#next.due");
    return;
  }
  const skips = dropStrayClick.movesOn && openQuestions(progress.image).length > 0;
  if (skips || event.target !== dropStrayClick.first) {
    event.stopPropagation();
    if (!find("dialog").open) restFocus();
  }
}

// It stays open only where it leaves room for the first question.
function offerHelp() {
  find("#help").open = true;
  find("main").scrollTop = 0;
  find("#help").open = isInSight(find("section button"));
}

function start(given) {
  mode = given;
  find("#no-script").remove();
  find("#questions").append(...questions.map(mode.section));
  for (const [id, key] of Object.entries(KEYS_OF_BUTTONS)) {
    find(`#${id}`).onclick = (event) => {
      change(ACTIONS[key]);
      if (event.detail === 0) event.target.focus(); // who came here by Tab goes on from here
    };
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
  change(() => showImage(progress.image)); // its saving shows at once whether this browser stores anything
  if (progress.isEmpty) offerHelp();
}
