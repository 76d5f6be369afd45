"use strict";
// Texts and labels reach the page only as text nodes and attribute values, never as markup.

const LABEL_KEYS = "123456789abcdefghijklmpqrtvwxyz"; // without n, o, s and u
const POLL_MS = 1000;
const PATIENCE_MS = 10000;

const byId = (id) => document.getElementById(id);
let state = null;
let anchor = 0; // The marked span runs from this word to `focus`, in either direction.
let focus = 0;
let pressed = null; // Where the mouse button last went down.
let sending = false;
let sent = 0;

function make(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function warn(id, message) {
  if (byId(id).textContent !== (message || "")) byId(id).textContent = message || "";
  byId(id).hidden = !message;
}

const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const percent = (share) => `${Math.round(100 * share)}%`;
const marked = () => ({ start: Math.min(anchor, focus), end: Math.max(anchor, focus) + 1 });

// Talking to the server

async function ask(path, options = {}) {
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const response = await fetch(path + location.search, { ...options, signal });
    const reply = await response.json();
    warn("connection", response.status === 403 && reply.problem);
    return response.status === 403 ? null : reply;
  } catch {
    warn("connection", "The connection is lost. Every answer counted above is saved. " +
      "Run the same command again, and open the address that it prints.");
    return null;
  }
}

async function send(action, label = null) {
  if (sending) return; // This key was not meant for the next question, which nobody has seen.
  sending = true;
  sent += 1;
  const body = JSON.stringify({ turn: state.turn, action, label, ...marked() });
  const headers = { "Content-Type": "application/json" };
  const reply = await ask("/answer", { method: "POST", headers, body });
  sending = false;
  warn("refusal", reply ? reply.problem : "The last answer was not confirmed.");
  if (reply?.state) show(reply.state);
}

async function poll() {
  const before = sent;
  const reply = sending ? null : await ask("/state");
  if (reply?.state && sent === before) show(reply.state);
  setTimeout(poll, POLL_MS);
}

// Drawing

function show(next) {
  const before = state;
  state = next;
  if (!before) showLabels();
  if (before?.turn !== state.turn) showQuestion();
  byId("progress").textContent = `${counted(state.answers, "answer")} · ` +
    `${state.labelled.toLocaleString("en")} of ${counted(state.tokens, "token")} labelled`;
  byId("score").textContent = describeScore(state.score);
  byId("model").textContent = describeModel(state.model);
  warn("refit", state.model.error &&
    `The model could not be refitted and saved: ${state.model.error}`);
}

function describeScore(score) {
  if (!score) return "One question in five is drawn at random. The score will come from those.";
  return `On the latest tokens drawn at random, the guess was right for ${score.right} of ` +
    `${score.asked} (95% interval: ${percent(score.low)} to ${percent(score.high)}). ` +
    `On those in a span or guessed to be, for ${score.right_in_spans} of ${score.asked_in_spans}.`;
}

function describeModel(model) {
  if (model.busy) return "Refitting the model…";
  if (model.saved) return `The model is saved as ${model.saved}.`;
  return model.error ? "" : "There is no model yet. It needs one span, and one word outside any.";
}

function showLabels() {
  const choices = state.types.map((type, i) => [LABEL_KEYS[i], type, type]);
  for (const [key, label, name] of [...choices, ["0", "O", "No label"]]) {
    const button = make("button", "");
    button.append(...(key ? [make("kbd", key.toUpperCase()), " "] : []), make("bdi", name));
    Object.assign(button.dataset, { key: key ?? "", label });
    button.addEventListener("click", () => send("label", label));
    byId("labels").append(button);
  }
}

function showQuestion() {
  const question = state.question;
  for (const button of byId("labels").children) {
    button.disabled = !question;
    button.classList.toggle("guess", button.dataset.label === question?.guess);
  }
  byId("undo").disabled = !state.answers;
  byId("skip").disabled = !question;
  byId("accept").disabled = byId("not").disabled = !question?.guess;
  byId("sentence").replaceChildren();
  if (!question) {
    byId("prompt").textContent = "Every token is labelled or skipped. Ctrl-C ends pslearn label.";
    return;
  }
  const words = question.words.map((word) => make("span", word, "word"));
  const gaps = question.gaps.map((gap) => make("span", gap, "gap"));
  words.forEach((word, i) => byId("sentence").append(gaps[i], word));
  for (const i of question.outside) words[i].classList.add("outside");
  for (const [start, end, type] of question.spans) {
    for (const piece of [...words.slice(start, end), ...gaps.slice(start + 1, end)]) {
      piece.classList.add("in-span");
    }
    words[end - 1].dataset.type = type;
  }
  mark(question.start, question.end - 1);
}

function mark(from, to) {
  const question = state.question;
  const inside = (i) => Math.max(0, Math.min(question.words.length - 1, i));
  [anchor, focus] = [inside(from), inside(to)];
  const { start, end } = marked();
  const pieces = [...byId("sentence").children]; // gap 0, word 0, gap 1, word 1, ...
  pieces.forEach((piece, i) => piece.classList.toggle("marked", i > 2 * start && i < 2 * end));
  pieces[2 * focus + 1].scrollIntoView({ block: "nearest" });
  const text = make("bdi", pieces.slice(2 * start + 1, 2 * end).map((p) => p.textContent).join(""));
  const isAsked = start === question.start && end === question.end;
  byId("not").disabled = !(isAsked && question.guess);
  if (!question.guess) byId("prompt").replaceChildren("What is ", text, "?");
  else {
    const guess = make("bdi", question.guess === "O" ? "no label" : question.guess);
    byId("prompt").replaceChildren(isAsked ? "The model guesses " : "Enter gives ", guess, " for ", text);
  }
}

// Keys and the pointer

function move(key, widen) {
  const isRightToLeft = getComputedStyle(byId("sentence")).direction === "rtl";
  const step = (key === "ArrowRight") === isRightToLeft ? -1 : 1;
  const { start, end } = marked();
  const next = step > 0 ? end : start - 1;
  if (widen) mark(anchor, focus + step);
  else mark(next, next);
}

function buttonFor(event) {
  // By its place on the keyboard if it types no Latin letter or digit, as in Arabic or French.
  const place = /^(?:Key|Digit)(.)$/.exec(event.code)?.[1] ?? event.key;
  const key = (/^[a-z0-9]$/i.test(event.key) ? event.key : place).toLowerCase();
  const named = { enter: "accept", " ": "accept", n: "not", s: "skip", u: "undo", backspace: "undo" };
  if (Object.hasOwn(named, key)) return byId(named[key]);
  return [...byId("labels").children].find((b) => b.dataset.key === (key === "o" ? "0" : key));
}

document.addEventListener("keydown", (event) => {
  if (!state || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("button") && ["Enter", " "].includes(event.key)) return;
  const button = buttonFor(event);
  if (button) {
    if (!event.repeat) button.click();
  } else if (state.question && ["ArrowLeft", "ArrowRight"].includes(event.key)) {
    move(event.key, event.shiftKey);
  } else if (state.question && event.key === "Escape") {
    mark(state.question.start, state.question.end - 1);
  } else return;
  event.preventDefault();
});

function markSelection(event) {
  const selection = getSelection();
  const words = [...byId("sentence").querySelectorAll(".word")];
  const isSelected = (word) => {
    const range = selection.getRangeAt(0).cloneRange();
    if (range.comparePoint(word, 0) > 0 || range.comparePoint(word, word.childNodes.length) < 0) {
      return false;
    }
    if (range.comparePoint(word, 0) === 0) range.setStart(word, 0);
    if (range.comparePoint(word, word.childNodes.length) === 0) range.setEndAfter(word);
    return range.toString() !== ""; // A selection may end at a word's edge without covering it.
  };
  const isPointedAt = (word) => word === pressed || word === event.target;
  const chosen = words.filter(selection.isCollapsed ? isPointedAt : isSelected);
  if (!chosen.length) return;
  selection.removeAllRanges();
  mark(event.shiftKey ? anchor : words.indexOf(chosen[0]), words.indexOf(chosen.at(-1)));
}

document.addEventListener("mouseup", markSelection);
document.addEventListener("mousedown", (event) => {
  pressed = event.target;
  // A clicked button must not take the focus, or Enter would press it again.
  if (event.target.closest("button")) event.preventDefault();
});
byId("accept").addEventListener("click", () => send("label", state.question.guess));
for (const action of ["not", "skip", "undo"]) {
  byId(action).addEventListener("click", () => send(action));
}
poll();
