// The answers so far, kept in the browser's storage, with the steps that undo them.

class Progress {
  static MOST_STEPS = 500;

  isStored = true;
  image = 0;
  question = 0;
  #answers = {}; // under "image,question"
  #history = []; // each step lists [image, question, the answer before]

  constructor(key) {
    this.key = key;
    const { image = 0, question = 0 } = this.load();
    Object.assign(this, { image, question });
  }

  get isEmpty() {
    return !Object.keys(this.#answers).length;
  }

  answerTo(image, question) {
    return this.#answers[[image, question]];
  }

  // One step of [image, question, answer]. An undefined answer clears the question.
  record(entries) {
    const isNew = ([image, question, value]) =>
      JSON.stringify(this.answerTo(image, question)) !== JSON.stringify(value);
    const changes = entries.filter(isNew);
    if (!changes.length) return;
    const step = changes.map(([image, question]) => [image, question, this.answerTo(image, question)]);
    this.#history = [...this.#history.slice(1 - Progress.MOST_STEPS), step];
    this.#write(changes);
  }

  undo() {
    const step = this.#history.pop();
    if (!step) return;
    this.#write(step);
    [this.image, this.question] = step[0];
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
    const { image, question } = this;
    const stored = { answers: this.#answers, history: this.#history, image, question };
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
