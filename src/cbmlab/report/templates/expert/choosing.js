// The chosen question. It is highlighted, and it is all that a key or a stroke on the image changes.

let chosen = null; // null once there is nothing left to answer
let lastChosen = -1; // where the arrows go on from
let mustReveal = false;

const sectionOf = (question) => find("#questions").children[question];

function choose(question) {
  chosen = question;
  lastChosen = question ?? lastChosen;
  mustReveal = true;
  mode.chose?.();
}

function chooseNextOpen() {
  const open = openQuestions(progress.image);
  choose(open.find((question) => question >= lastChosen) ?? open[0] ?? null);
}

function chooseNeighbour(step) {
  choose(Math.min(Math.max(lastChosen + step, 0), questions.length - 1));
}

function isInSight(part) {
  const list = find("main").getBoundingClientRect();
  const { top, bottom } = part.getBoundingClientRect();
  return top >= list.top - 1 && bottom <= list.bottom + 1;
}

const isChosenInSight = () => isInSight(sectionOf(chosen).querySelector("h2"));

// If it is out of sight, it is shown in place of being changed.
function onChosen(action) {
  if (chosen === null) {
    message = "Nothing is highlighted. Click a title, or press Next.";
  } else if (isChosenInSight()) {
    action(chosen);
  } else {
    message = "Nothing changed: it was out of sight. Try again.";
    mustReveal = true;
  }
}

function revealChosen() {
  if (chosen === null) return;
  const section = sectionOf(chosen);
  const fits = section.offsetHeight + parseFloat(getComputedStyle(section).scrollMarginBottom) <= find("main").clientHeight;
  section.scrollIntoView({ block: fits ? "nearest" : "start" });
}

// Space and Enter press a button that has the focus, so none keeps it after an action.
function restFocus() {
  const part = chosen === null ? find("main") : (sectionOf(chosen).querySelector("input") ?? sectionOf(chosen));
  part.focus({ preventScroll: true });
}

function questionSection(question, ...parts) {
  const section = element("section", "", element("h2", "", questions[question].title), ...parts);
  section.tabIndex = -1;
  const chooseThis = () => {
    if (chosen === question) return;
    message = "";
    choose(question);
    draw();
  };
  section.addEventListener("focusin", chooseThis);
  section.onclick = ({ target }) => target.closest("button") || chooseThis(); // a tap may give no focus
  return section;
}
