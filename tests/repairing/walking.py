"""A random walk of keys, clicks and drags on an expert's page.

It knows what is chosen only from what is painted, and what changed only from the browser's storage.
"""

import random
from collections import Counter

_LOOK = """(() => {
  const sections = [...document.querySelectorAll("section")];
  const isPainted = (s) => getComputedStyle(s).borderLeftColor !== "rgba(0, 0, 0, 0)";
  const isOnScreen = (s) => {
    const { left, top, height } = s.querySelector("h2").getBoundingClientRect();
    return s.contains(document.elementFromPoint(left + 5, top + height / 2));
  };
  const list = document.querySelector("main").getBoundingClientRect();
  const targets = [...document.querySelectorAll("section :is(h2, button), footer button, #move")]
    .map((target) => {
      const box = target.getBoundingClientRect();
      const spot = [box.x + box.width / 2, box.y + box.height / 2].map(Math.round);
      const question = sections.indexOf(target.closest("section"));
      const isHit = document.elementFromPoint(...spot) === target;
      return isHit && { spot, question, text: target.textContent };
    });
  return {
    image: parseInt(document.querySelector("#place").textContent.split(" ")[1]) - 1,
    painted: sections.filter(isPainted).length,
    chosen: sections.findIndex((s) => isPainted(s) && isOnScreen(s)),
    titles: sections.map((s) => s.querySelector("h2").textContent),
    notice: document.querySelector("#notice").textContent,
    answers: JSON.parse(Object.values(localStorage)[0]).answers,
    focus: document.activeElement.matches("footer button") && document.activeElement.textContent,
    stage: document.querySelector("#stage").getBoundingClientRect().toJSON(),
    list: [list.x + list.width / 2, list.y + list.height / 2].map(Math.round),
    targets: targets.filter(Boolean),
  };
})()"""
# Space and the wheel scroll smoothly, and what is on screen is known only once that has ended.
_SETTLE = """new Promise((done) => {
  const list = document.querySelector("main");
  const wait = (top, still) => requestAnimationFrame(() =>
    still > 4 ? done() : wait(list.scrollTop, list.scrollTop === top ? still + 1 : 0));
  wait(-1, 0);
})"""
_KEYS = [*"yn123?aynnrsuu+z", "Delete", "Backspace", "Escape", "Enter", "Space", "Tab", "Tab"]
_KEYS += ["Shift+Tab", "ArrowUp", "ArrowDown", "ArrowDown", "ArrowLeft", "ArrowLeft", "ArrowRight"]
_TURNING = {"Enter", "ArrowLeft", "ArrowRight", "s", "Next", "Previous", "Skipped"}


def walk(tab, seed, steps):
    """Returns how often each kind of step changed something."""
    rng = random.Random(seed)
    changes = Counter()
    before = tab.run(_LOOK)
    for number in range(steps):
        kind, name, question = _step(tab, rng, before)
        after = tab.run(_LOOK)
        if name in ("Space", "Enter") and before["focus"]:
            name = before["focus"]
        if name in ("u", "Undo"):
            kind = "undo"
        changed = {
            tuple(map(int, place.split(",")))
            for place in before["answers"] | after["answers"]
            if before["answers"].get(place) != after["answers"].get(place)
        }
        fault = _fault(kind, name, question, changed, before, after)
        assert not fault, f"Step {number} of seed {seed}, {kind} {name}: {fault}"
        changes[kind] += bool(changed)
        changes["turn"] += after["image"] != before["image"]
        before = after
    return +changes


def _step(tab, rng, seen):
    """Returns its kind, the key or the button, and the question that it may change."""
    kind = rng.choices(["key", "click", "tap", "drag", "scroll"], [12, 5, 2, 2, 1])[0]
    stage = seen["stage"]
    start, end = (
        [round(stage[at] + rng.uniform(0.2, 0.8) * stage[size]) for at, size in _SIDES]
        for _ in range(2)
    )
    name = None
    if kind == "click":
        target = rng.choice(seen["targets"])
        tab.hit(target["spot"], rng.choice([1, 1, 2]) if target["question"] >= 0 else 1)
        return kind, target["text"], target["question"]
    if kind == "key":
        name = rng.choice(_KEYS)
        tab.press(name)
    elif kind == "tap":
        tab.hit(start, rng.choice([1, 1, 2]))
    elif kind == "drag":
        tab.drag((start, end))
    else:
        tab.scroll(seen["list"], rng.choice([-400, -150, 150, 400]))
    if kind == "scroll" or name == "Space":
        tab.run(_SETTLE)
    return kind, name, seen["chosen"]


_SIDES = (("x", "width"), ("y", "height"))


def _fault(kind, name, question, changed, before, after):
    if after["painted"] > 1:
        return "several questions look chosen"
    if kind == "undo":
        is_shown = (after["image"], after["chosen"]) in changed
        is_named = after["titles"][after["chosen"]] in after["notice"]
        return changed and not (is_shown and is_named) and f"undid {changed} unseen"
    if after["image"] != before["image"] and (changed or name not in _TURNING):
        return "it turned the page"
    allowed = {(before["image"], question)}
    if name == "r" and question >= 0:  # which is for all of this image's open questions
        places = [(before["image"], other) for other in range(len(before["titles"]))]
        allowed = {(i, q) for i, q in places if f"{i},{q}" not in before["answers"]}
    return not changed <= allowed and f"changed {changed}, where {allowed} looked chosen"
