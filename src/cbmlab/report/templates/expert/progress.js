// The answers so far, kept in the browser's storage, with the steps that undo them.

class Progress {
  static MOST_STEPS = 500;

  isStored = true;
  #answers = {}; // under "image,question"
  #history = []; // each step lists [image, question, the answer before]

  constructor(key) {
    this.key = key;
    this.image = this.load().image ?? 0;
  }

  get isEmpty() {
    return !Object.keys(this.#answers).length;
  }

  answerTo(image, question) {
    return this.#answers[[image, question]];
  }

  differsFrom([image, question, value]) {
    return JSON.stringify(this.answerTo(image, question)) !== JSON.stringify(value);
  }

  // One step of [image, question, answer]. An undefined answer clears the question.
  record(entries) {
    const changes = entries.filter((entry) => this.differsFrom(entry));
    if (!changes.length) return;
    const step = changes.map(([image, question]) => [image, question, this.answerTo(image, question)]);
    this.#history = [...this.#history.slice(1 - Progress.MOST_STEPS), step];
    this.#write(changes);
  }

  // Gives the step that it took back, if there was one.
  undo() {
    const step = this.#history.pop();
    if (step) this.#write(step);
    return step;
  }

  load() {
    try {
      const stored = (this.isStored && JSON.parse(localStorage.getItem(this.key))) || {};
      this.#answers = stored.answers ?? this.#answers;
      this.#history = stored.history ?? this.#history;
      return stored;
    } catch {
      this.isStored = false;
      return {};
    }
  }

  save() {
    const stored = { answers: this.#answers, history: this.#history, image: this.image };
    try {
      localStorage.setItem(this.key, JSON.stringify(stored));
    } catch {
      this.isStored = false;
    }
  }

  #write(entries) {
    for (const [image, question, value] of entries) {
      if (value === undefined || value === null) delete this.#answers[[image, question]];
      else this.#answers[[image, question]] = value;
    }
  }
}
