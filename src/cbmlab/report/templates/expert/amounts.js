// Grades and numbers: a button for each step, or a field to type in.

function stepsOf({ low, high, hasSteps }) {
  const values = Array.from({ length: hasSteps ? high - low + 1 : 0 }, (_, step) => low + step);
  return values.map((value) => ({ value, key: /^\d$/.test(value) ? `${value}` : undefined, text: `${value}` }));
}

// Undefined if the text is no answer on this scale.
function amountIn(text, { low, high, isGrade, hasSteps }) {
  if (text === UNSURE) return UNSURE;
  const value = /\d/.test(text) ? Number(text.replace(",", ".")) : NaN;
  const isOnScale = !isGrade || (value >= low && value <= high);
  return isOnScale && (hasSteps ? Number.isInteger(value) : Number.isFinite(value)) ? value : undefined;
}

const typedAnswerTo = (question) => (typeof answerTo(question) === "number" ? `${answerTo(question)}` : "");

function amountField(question) {
  const { title, scale } = questions[question];
  const hint = `${scale.low} to ${scale.high}`;
  const field = Object.assign(element("input"), { inputMode: "decimal", placeholder: hint, size: 12 });
  field.setAttribute("aria-label", title);
  // The page's own keys work too, until something is typed.
  field.onkeydown = (event) => {
    if (/^[\d.,-]$/.test(event.key) || field.value !== typedAnswerTo(question)) event.stopPropagation();
  };
  field.onchange = () =>
    change(() => {
      const text = field.value.trim();
      const value = amountIn(text, scale);
      if (!text) clear(question);
      else if (value === undefined) message = `“${text}” is not an answer. Type a number, such as ${scale.low}.`;
      else answer(question, value);
    });
  return field;
}
