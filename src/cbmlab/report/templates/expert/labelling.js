// Questions about concepts. An answer is a choice's number (0 is "yes"), NONE, an amount or UNSURE.

const NONE = -1;
const UNSURE = "?";
const CHOICE_KEYS = "1234567890abcdfghijklmopqtvwx";
const EXAMPLES_SHOWN = 3;
const CELLS = new Map(Object.entries({ 1: 1, yes: 1, true: 1, 0: 0, no: 0, false: 0, "?": UNSURE }));
const CANNOT_TELL = { value: UNSURE, key: "?", text: "can't tell" };

const isLone = (question) => questions[question].names.length === 1 && !questions[question].scale;

function choicesOf(question) {
  const { names, none, scale } = questions[question];
  if (scale) return [...stepsOf(scale), CANNOT_TELL];
  const choices = isLone(question)
    ? [{ value: 0, key: "y", text: "yes" }, { value: NONE, key: "n", text: "no" }]
    : names.map((text, value) => ({ value, key: CHOICE_KEYS[value], text }));
  if (!isLone(question) && none === null) choices.push({ value: NONE, key: "n", text: "none of these" });
  return [...choices, CANNOT_TELL];
}

function section(about, question) {
  const buttons = choicesOf(question).map(({ value, key, text }) =>
    button(question, text, () => answer(question, value), key),
  );
  const examples = element("details", "examples", element("summary", "", "Examples"), element("aside"));
  examples.ontoggle = () => drawExamples(examples, question);
  const choices = element("div", "choices", ...buttons, clearButton(question));
  if (about.scale && !about.scale.hasSteps) choices.prepend(amountField(question));
  return questionSection(question, ...about.definitions.map(definition), choices, examples);
}

// From earlier rounds, then from the other images of this page.
function examplesOf(question, value) {
  const earlier = task.examples.filter(({ answers }) => answers[question] === value);
  const own = pictures.filter((_, image) => image !== progress.image && progress.answerTo(image, question) === value);
  return [...earlier.map(({ picture }) => picture), ...own].slice(0, EXAMPLES_SHOWN);
}

function drawExamples(details, question) {
  const found = choicesOf(question)
    .filter(({ value }) => value !== UNSURE)
    .map(({ value, text }) => ({ text, urls: examplesOf(question, value) }))
    .filter(({ urls }) => urls.length);
  details.hidden = !found.length;
  const rows = (details.open ? found : []).flatMap(({ text, urls }) => [
    element("h3", "", text),
    element("div", "", ...urls.map((url) => thumbnail(url, text))),
  ]);
  details.querySelector("aside").replaceChildren(...rows);
}

function thumbnail(url, text) {
  if (hasTexts) return element("blockquote", "", url);
  const image = Object.assign(element("img"), { src: url, alt: `An image that was labelled ${text}` });
  image.onclick = () => image.classList.toggle("large");
  return image;
}

// A key that changes an answer stays on it, so that the arrows go on from there.
function answerByKey(question, value) {
  const isCorrection = answerTo(question) !== undefined;
  answer(question, value);
  if (isCorrection) choose(question);
}

function denyTheRest() {
  const open = openQuestions(progress.image).filter(isLone);
  progress.record(open.map((question) => [progress.image, question, NONE]));
  chooseNextOpen();
  message = `Answered no: ${open.length}. Still to answer: ${openQuestions(progress.image).length}.`;
}

function actionOf(key) {
  if (key === "r") return () => onChosen(denyTheRest);
  const question = chosen ?? Math.max(lastChosen, 0);
  const aliases = isLone(question) ? { 1: 0, 0: NONE } : { n: questions[question].none };
  const value = choicesOf(question).find((choice) => choice.key === key)?.value ?? aliases[key] ?? null;
  return value === null ? null : () => onChosen(() => answerByKey(question, value));
}

function inWords(question, value) {
  if (questions[question].scale && value !== UNSURE) return `“${value}”`;
  return `“${choicesOf(question).find((choice) => choice.value === value)?.text ?? "none of these"}”`;
}

function rows() {
  const body = task.codes.map((code, image) => {
    const cells = task.headers.map(() => "");
    questions.forEach(({ columns, scale }, question) => {
      const value = progress.answerTo(image, question);
      if (value === undefined) return;
      columns.forEach((column, place) => {
        cells[column] = value === UNSURE || scale ? value : Number(value === place);
      });
    });
    return [code, ...cells];
  });
  return [["image", ...task.headers], ...body];
}

// The answer that a question's cells spell; undefined if they spell none.
function answerIn(texts) {
  const cells = texts.map((text) => text && CELLS.get(text.toLowerCase().replace(/[.,]0+$/, "")));
  if (cells.includes(undefined) || cells.indexOf(1) !== cells.lastIndexOf(1)) return undefined;
  if (cells.includes(1)) return cells.indexOf(1);
  if (cells.includes(UNSURE)) return UNSURE;
  return cells.includes("") ? undefined : NONE;
}

function read(found) {
  const entries = new Map();
  for (const { image, cell } of found) {
    questions.forEach(({ columns, scale }, question) => {
      const texts = columns.map((column) => cell(task.headers[column]) ?? "");
      if (!texts.some(Boolean)) return;
      const value = scale ? amountIn(texts[0], scale) : answerIn(texts);
      const [, , inEarlierRow] = entries.get(`${image},${question}`) ?? [image, question, value];
      entries.set(`${image},${question}`, [image, question, value === inEarlierRow ? value : undefined]);
    });
  }
  return [...entries.values()];
}

start({
  fileEnding: "answers",
  chosenWhenFinished: 0,
  section,
  actionOf,
  inWords,
  rows,
  read,
  prompt() {
    const open = openQuestions(progress.image).length;
    return open && `${open} to answer.${progress.isEmpty ? "" : " Saved so far."}`;
  },
  turned: () => document.querySelectorAll(".examples").forEach(drawExamples),
  draw(sections) {
    sections.forEach((shown, question) => {
      const buttons = shown.querySelectorAll("button");
      for (const field of shown.querySelectorAll("input")) field.value = typedAnswerTo(question);
      choicesOf(question).forEach(({ value }, place) => {
        buttons[place].setAttribute("aria-pressed", answerTo(question) === value);
      });
    });
  },
});
