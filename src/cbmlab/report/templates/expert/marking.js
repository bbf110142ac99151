// Regions. An answer is a list of marks, [x, y] or [x0, y0, x1, y1], in the pixels of the
// original image. An empty list says that the region isn't visible.

const POINT = ["x", "y"];
const BOX = ["x0", "y0", "x1", "y1"];
const DOUBLE_CLICK = { time: 500, distance: 16 };

let isAdding = false; // whether the next mark joins the chosen region's others
let lastMarked = null; // of this image
let lastClick = null;

const hasMarks = (question) => answerTo(question)?.length > 0;

// The region that `a` adds to. After a mark, the next region is already the chosen one.
const regionToAddTo = () => [chosen, lastMarked].find(hasMarks);

function addAnother(question) {
  if (question === undefined) return (message = "Choose a region that has a mark, then add another.");
  choose(question);
  isAdding = true;
}

function sayHidden(question) {
  answer(question, []);
}

function section({ concepts, definitions }, question) {
  const choices = element(
    "div",
    "choices",
    button(question, "mark", choose),
    button(question, "add another", addAnother, "a"),
    button(question, "not visible", sayHidden, "n"),
    clearButton(question),
  );
  const about = concepts ? [definition(["", `For: ${concepts}`])] : [];
  return questionSection(question, ...about, choices, ...definitions.map(definition));
}

// Null for a click beside the image, or a box with none of the image in it.
function markAt(corners) {
  const size = task.sizes[progress.image];
  const inPixels = (corner) => corner.map((at, axis) => Math.floor(10 * size[axis] * Math.min(Math.max(at, 0), 1)) / 10);
  if (corners.length === 1) return corners[0].every((at) => at >= 0 && at < 1) ? inPixels(corners[0]) : null;
  const [[x0, y0], [x1, y1]] = corners.map(inPixels);
  if (x0 === x1 || y0 === y1) return null;
  return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
}

function isSecondClick(spot) {
  if (!lastClick) return false;
  return performance.now() - lastClick.time < DOUBLE_CLICK.time && distance(lastClick.spot, spot) < DOUBLE_CLICK.distance;
}

function addMark(question, mark) {
  answer(question, isAdding ? [...(answerTo(question) ?? []), mark] : [mark]);
  lastMarked = question;
}

const pen = {
  preview(corners) {
    find("#preview")?.remove();
    const mark = corners && markAt(corners);
    if (mark) find("#marks").append(Object.assign(shapeOf(progress.image, chosen, mark), { id: "preview" }));
  },
  draw(corners, spot) {
    const mark = markAt(corners);
    if (!mark || (corners.length === 1 && isSecondClick(spot))) return;
    change(() => onChosen((question) => addMark(question, mark)));
    lastClick = { spot, time: performance.now() };
  },
};

function shapeOf(image, question, mark) {
  const size = task.sizes[image];
  const [left, top, right, bottom] = mark.map((at, place) => (100 * at) / size[place % 2]);
  const shape = element("div", "mark", element("span", "", questions[question].title));
  shape.classList.toggle("point", mark.length === 2);
  shape.classList.toggle("current", question === chosen);
  shape.style.cssText = `left: ${left}%; top: ${top}%;`;
  if (mark.length === 4) shape.style.cssText += `width: ${right - left}%; height: ${bottom - top}%`;
  return shape;
}

const shapesOf = (image, question, marks = []) => marks.map((mark) => shapeOf(image, question, mark));

function inWords(_, marks) {
  if (!marks.length) return "“not visible”";
  return marks.map((mark) => `a ${mark.length === 2 ? "point" : "box"} at ${mark.map(Math.round).join(", ")}`).join(" and ");
}

function prompt() {
  if (chosen === null) return openQuestions(progress.image).length && "Drag to move, or choose a region to mark.";
  const verb = isAdding ? "Add to" : answerTo(chosen) ? "Mark again" : "Mark";
  return `${verb}: ${questions[chosen].title}`;
}

function rows() {
  const blank = (columns) => columns.map(() => "");
  const cellsOf = (mark) => (mark.length === 2 ? [...mark, ...blank(BOX)] : [...blank(POINT), ...mark]);
  const body = task.codes.flatMap((code, image) =>
    task.regions.flatMap((region, question) => {
      const marks = progress.answerTo(image, question);
      if (marks === undefined) return [];
      if (!marks.length) return [[code, region, ...blank(POINT), ...blank(BOX), "", 0]];
      return marks.map((mark) => [code, region, ...cellsOf(mark), "", 1]);
    }),
  );
  return [["image", "region", ...POINT, ...BOX, "mask", "visible"], ...task.earlier, ...body];
}

// Rows of regions that this page doesn't ask for are earlier marks, which every export has anyway.
function read(found) {
  const entries = new Map();
  for (const { image, cell } of found) {
    const question = task.regions.map(nameKey).indexOf(nameKey(cell("region") ?? ""));
    if (question < 0) continue;
    const columns = cell("x") ? POINT : BOX;
    const mark = columns.map((column) => parseFloat(cell(column)?.replace(",", ".")));
    const isInside = mark.every((at, place) => at >= 0 && at <= task.sizes[image][place % 2]);
    let [, , marks] = entries.get(`${image},${question}`) ?? [image, question, []];
    if (cell("visible") !== "0") marks = marks && isInside ? [...marks, mark] : undefined;
    entries.set(`${image},${question}`, [image, question, marks]);
  }
  return [...entries.values()];
}

find("#move").onclick = () => change(() => (chosen === null ? chooseNextOpen() : choose(null)));
start({
  fileEnding: "regions",
  chosenWhenFinished: null, // so that a drag pans
  section,
  inWords,
  shapesOf,
  rows,
  read,
  prompt,
  actionOf: (key) => ({ n: () => onChosen(sayHidden), a: () => addAnother(regionToAddTo()) })[key],
  chose() {
    isAdding = false;
    lastClick = null;
    viewer.setPen(chosen === null ? null : pen);
  },
  turned: () => (lastMarked = null),
  draw(sections) {
    const shapes = sections.flatMap((_, question) => shapesOf(progress.image, question, answerTo(question)));
    find("#marks").replaceChildren(...shapes);
    find("#move").setAttribute("aria-pressed", chosen === null);
    sections.forEach((shown, question) => {
      const [marked, another, hidden] = shown.querySelectorAll("button");
      marked.setAttribute("aria-pressed", hasMarks(question));
      another.setAttribute("aria-pressed", isAdding && question === chosen);
      another.disabled = !hasMarks(question);
      another.classList.toggle("keyed", question === regionToAddTo());
      hidden.setAttribute("aria-pressed", answerTo(question)?.length === 0);
    });
  },
});
