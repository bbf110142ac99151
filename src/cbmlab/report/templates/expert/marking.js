// Regions. An answer is a list of marks, [x, y] or [x0, y0, x1, y1], in the pixels of the
// original image. An empty list says that the region isn't visible.

const POINT = ["x", "y"];
const BOX = ["x0", "y0", "x1", "y1"];
const DOUBLE_CLICK = { time: 500, distance: 16 };

let addingTo = null; // the region whose next mark joins its others
let lastClick = null;

function choose(question, adds = false) {
  progress.question = question;
  addingTo = adds ? question : null;
  lastClick = null;
  setMoving(false);
}

function section({ title, concepts }, question) {
  const choices = element(
    "div",
    "choices",
    button("mark", () => choose(question)),
    button("add another", () => choose(question, true), "a"),
    button("not visible", () => sayHidden(question), "n"),
    clearButton(question),
  );
  const about = concepts ? [element("p", "definition", `For: ${concepts}`)] : [];
  const made = element("section", "", element("h2", "", title), ...about, choices);
  made.onclick = ({ target }) => target.closest("button") || change(() => choose(question));
  return made;
}

// The next open region becomes the one to mark, and the list stays where it is.
function sayHidden(question) {
  answer(question, []);
  const open = openQuestions(progress.image);
  choose(open.find((other) => other > question) ?? open[0] ?? question);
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
  const before = lastClick;
  lastClick = { spot, time: performance.now() };
  return before && lastClick.time - before.time < DOUBLE_CLICK.time && distance(before.spot, spot) < DOUBLE_CLICK.distance;
}

const pen = {
  preview(corners) {
    find("#preview")?.remove();
    const mark = corners && markAt(corners);
    if (mark) find("#marks").append(Object.assign(shapeOf(mark, progress.question), { id: "preview" }));
  },
  draw(corners, spot) {
    const mark = markAt(corners);
    if (!mark || (corners.length === 1 && isSecondClick(spot))) return;
    change(() => {
      const { question } = progress;
      const before = answerTo(question);
      const adds = addingTo === question;
      answer(question, adds ? [...(before ?? []), mark] : [mark]);
      addingTo = null;
      if (before === undefined || adds) showNextOpen();
    });
  },
};

function shapeOf(mark, question) {
  const size = task.sizes[progress.image];
  const [left, top, right, bottom] = mark.map((at, place) => (100 * at) / size[place % 2]);
  const shape = element("div", "mark", element("span", "", questions[question].title));
  shape.classList.toggle("point", mark.length === 2);
  shape.classList.toggle("current", question === progress.question);
  shape.style.cssText = `left: ${left}%; top: ${top}%;`;
  if (mark.length === 4) shape.style.cssText += `width: ${right - left}%; height: ${bottom - top}%`;
  return shape;
}

function setMoving(moves) {
  viewer.pen = moves ? null : pen;
  find("#stage").classList.toggle("drawing", !moves);
  find("#move").setAttribute("aria-pressed", moves);
}

function rows() {
  const blank = (columns) => columns.map(() => "");
  const cellsOf = (mark) => (mark.length === 2 ? [...mark, ...blank(BOX)] : [...blank(POINT), ...mark]);
  const body = sheet.ids.flatMap((id, image) =>
    sheet.regions.flatMap((region, question) => {
      const marks = progress.answerTo(image, question);
      if (marks === undefined) return [];
      if (!marks.length) return [[id, region, ...blank(POINT), ...blank(BOX), "", 0]];
      return marks.map((mark) => [id, region, ...cellsOf(mark), "", 1]);
    }),
  );
  return [["image", "region", ...POINT, ...BOX, "mask", "visible"], ...sheet.earlier, ...body];
}

function read(found) {
  const entries = new Map();
  let unread = 0;
  for (const { image, cell } of found.filter(({ cell }) => cell("region") !== undefined)) {
    const question = sheet.regions.map(nameKey).indexOf(nameKey(cell("region")));
    const columns = cell("x") ? POINT : BOX;
    const mark = columns.map((column) => parseFloat(cell(column)?.replace(",", ".")));
    const isHidden = cell("visible") === "0";
    const isInside = mark.every((at, place) => at >= 0 && at <= task.sizes[image][place % 2]);
    if (question < 0 || !(isHidden || isInside)) {
      unread += 1;
      continue;
    }
    const [, , marks = []] = entries.get(`${image},${question}`) ?? [];
    entries.set(`${image},${question}`, [image, question, isHidden ? marks : [...marks, mark]]);
  }
  return { entries: [...entries.values()], unread };
}

find("#move").onclick = () => setMoving(viewer.pen !== null);
setMoving(false);
start({
  fileEnding: "regions",
  turnsPages: false,
  section,
  rows,
  read,
  actionOf: (key) =>
    ({ n: () => answerByKey([progress.question], []), a: () => choose(progress.question, true) })[key],
  prompt: () => `${addingTo === progress.question ? "Add to" : "Mark"}: ${questions[progress.question].title}`,
  turned: () => choose(progress.question),
  draw(sections) {
    const marks = [...questions.keys()].map((question) => answerTo(question) ?? []);
    find("#marks").replaceChildren(...marks.flatMap((own, question) => own.map((mark) => shapeOf(mark, question))));
    sections.forEach((shown, question) => {
      const [marked, another, hidden] = shown.querySelectorAll("button");
      marked.setAttribute("aria-pressed", marks[question].length > 0);
      another.setAttribute("aria-pressed", addingTo === question && progress.question === question);
      another.disabled = !marks[question].length;
      hidden.setAttribute("aria-pressed", answerTo(question)?.length === 0);
    });
  },
});
