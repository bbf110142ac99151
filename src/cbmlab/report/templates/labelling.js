"use strict";
const task = JSON.parse(document.getElementById("task").textContent);
const { questions, pictures } = task;
const CHOICE_KEYS = "1234567890abcdfghijklmopqstvwx";
const NONE = -1, UNSURE = "?";
const find = (selector) => document.querySelector(selector);

// An answer is a choice's number (0 is "yes"), NONE or UNSURE, under "image,question".
let state = { answers: {}, steps: [], image: 0, question: 0 };
let isStored = true;

function load() {
  try {
    state = JSON.parse(localStorage.getItem(task.key)) ?? state;
  } catch {
    isStored = false;
  }
}

// Every change starts from what is stored, so that two tabs don't write over each other.
function change(action) {
  const { image, question } = state;
  if (isStored) load();
  Object.assign(state, { image, question });
  action();
  try {
    localStorage.setItem(task.key, JSON.stringify(state));
  } catch {
    isStored = false;
  }
  draw();
}

const answerTo = (image, question) => state.answers[[image, question]];
const openQuestions = (image) => [...questions.keys()].filter((q) => answerTo(image, q) === undefined);

function choicesOf({ names, hints }) {
  const own = names.length === 1
    ? [{ value: 0, key: "y", text: "yes" }, { value: NONE, key: "n", text: "no" }]
    : [
        ...names.map((text, value) => ({ value, key: CHOICE_KEYS[value], text, hint: hints[value] })),
        { value: NONE, key: "n", text: "none of these" },
      ];
  return [...own, { value: UNSURE, key: "?", text: "can't tell" }];
}

function answer(asked, value) {
  const { image } = state;
  if (!asked.length) return;
  state.steps = [...state.steps.slice(-499), { image, before: asked.map((q) => [q, answerTo(image, q) ?? null]) }];
  for (const question of asked) state.answers[[image, question]] = value;
  const open = openQuestions(image);
  if (open.length) state.question = open.find((question) => question > asked[0]) ?? open[0];
  else showImage(image + 1);
}

function undo() {
  const step = state.steps.pop();
  if (!step) return;
  for (const [question, value] of step.before) state.answers[[step.image, question]] = value ?? undefined;
  Object.assign(state, { image: step.image, question: step.before[0][0] });
}

function showImage(image) {
  if (image < 0 || image >= pictures.length) return;
  Object.assign(state, { image, question: openQuestions(image)[0] ?? 0 });
}

function showQuestion(question) {
  if (question >= 0 && question < questions.length) state.question = question;
}

function exportSheet() {
  const { ids, headers } = JSON.parse(atob(task.sheet));
  const rows = ids.map((id, image) => {
    const cells = headers.map(() => "");
    questions.forEach(({ columns }, question) => {
      const value = answerTo(image, question);
      if (value === undefined) return;
      columns.forEach((column, place) => (cells[column] = value === UNSURE ? value : Number(value === place)));
    });
    return [id, ...cells];
  });
  const quoted = (cell) => `"${String(cell).replaceAll('"', '""')}"`;
  const text = [["image", ...headers], ...rows].map((row) => `${row.map(quoted).join(",")}\r\n`).join("");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  link.download = `${task.name}-answers.csv`;
  link.click();
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function drawQuestion(question, number) {
  const hint = question.names.length === 1 ? question.hints[0] : "";
  const section = element("section", element("h2", question.title, " ", element("small", hint)));
  section.setAttribute("aria-current", number === state.question);
  for (const { value, key, text, hint } of choicesOf(question)) {
    const button = element("button", element("kbd", key ?? ""), text);
    button.title = hint ?? "";
    button.setAttribute("aria-pressed", answerTo(state.image, number) === value);
    button.onclick = () => change(() => answer([number], value));
    section.append(button);
  }
  return section;
}

function draw() {
  const done = [...pictures.keys()].filter((image) => !openQuestions(image).length).length;
  find("img").src = pictures[state.image];
  find("#place").textContent = `Image ${state.image + 1} of ${pictures.length}`;
  find("#count").textContent = `${done} done`;
  Object.assign(find("progress"), { max: pictures.length, value: done });
  find("#notice").textContent = !isStored
    ? "This browser keeps no progress. Export the sheet before you close the page."
    : done === pictures.length ? "All done. Export the sheet, and give it to cbmlab repair with --labels." : "";
  find("main").replaceChildren(...questions.map(drawQuestion));
  find('[aria-current="true"]').scrollIntoView({ block: "nearest" });
}

const ACTIONS = {
  arrowleft: () => showImage(state.image - 1),
  arrowright: () => showImage(state.image + 1),
  arrowup: () => showQuestion(state.question - 1),
  arrowdown: () => showQuestion(state.question + 1),
  r: () => answer(openQuestions(state.image).filter((q) => questions[q].names.length === 1), NONE),
  u: undo,
  backspace: undo,
  e: exportSheet,
};

document.addEventListener("keydown", (event) => {
  let key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey) key = key === "z" ? "u" : "";
  if (questions[state.question].names.length === 1) key = { 1: "y", 0: "n" }[key] ?? key;
  const choice = choicesOf(questions[state.question]).find((choice) => choice.key === key);
  const action = choice ? () => answer([state.question], choice.value) : ACTIONS[key];
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not answer the following questions too.
  if (!event.repeat || key.startsWith("arrow")) change(action);
});
for (const [id, key] of Object.entries({ back: "arrowleft", next: "arrowright", undo: "u", export: "e" })) {
  find(`#${id}`).onclick = () => change(ACTIONS[key]);
}
addEventListener("beforeunload", (event) => isStored || !state.steps.length || event.preventDefault());

load();
draw();
