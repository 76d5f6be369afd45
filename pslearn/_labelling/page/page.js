"use strict";
// Texts and labels reach the page only as text nodes and attribute values, never as markup.

const LABEL_KEYS = "123456789abcdefghijklmpqrtvwxyz"; // without n, o, s and u
const POLL_MS = 1000;
const PATIENCE_MS = 10000;

const byId = (id) => document.getElementById(id);
let state = null;
// A mark runs from the word `anchor` to the word `focus`, in either direction.
let chosen = { anchor: 0, focus: 0 }; // by a click, a drag or the arrows
let pointed = null; // under the pointer; it gives way to `chosen` on the way to a button
let pressed = null; // Where the mouse button went down, while it is down.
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
const words = () => [...byId("sentence").querySelectorAll(".word")];
// Steps of the golden angle keep neighbouring types far apart, however many there are.
const hueOf = (type) => (210 + 137.5 * state.types.indexOf(type)) % 360;
const spanAt = (i) => [...state.question.spans, ...state.question.guesses]
  .find(([start, end]) => start <= i && i < end);

function around(i) {
  const [start, end] = spanAt(i) ?? [i, i + 1];
  return { anchor: start, focus: end - 1 };
}

function marked() {
  const { anchor, focus } = pointed ?? chosen;
  return { start: Math.min(anchor, focus), end: Math.max(anchor, focus) + 1 };
}

// What the page shows for the marked words: the type of the first span among them, or "O".
function markedType() {
  const { start, end } = marked();
  for (let i = start; i < end; i += 1) if (spanAt(i)) return spanAt(i)[2];
  return "O";
}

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

async function send(action, details = {}) {
  if (sending) return; // This key was not meant for the next question, which nobody has seen.
  sending = true;
  sent += 1;
  const body = JSON.stringify({ turn: state.turn, action, ...marked(), ...details });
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
  if (before?.turn !== state.turn) showQuestion(before?.question);
  byId("progress").textContent = `${counted(state.answers, "answer")} · ` +
    `${state.labelled.toLocaleString("en")} of ${counted(state.sentences, "sentence")} labelled`;
  byId("score").textContent = describeScore(state.score);
  byId("model").textContent = describeModel(state.model);
  warn("refit", state.model.error &&
    `The model could not be refitted and saved: ${state.model.error}`);
}

function describeScore(score) {
  if (!score) return "One sentence in five is drawn at random. Those give a score, from ten spans on.";
  const [f1, low, high] = [score.f1, score.low, score.high].map((x) => Math.round(100 * x));
  return `Span F1 is about ${f1} (95% interval: ${low} to ${high}), on ` +
    `${counted(score.sentences, "random sentence")} with ${counted(score.spans, "span")}.`;
}

function describeModel(model) {
  if (model.busy) return "Refitting the model…";
  if (model.saved) return `The model is saved as ${model.saved}.`;
  return model.error ? "" : "There is no model yet. It needs a whole sentence with a span in it.";
}

function describeQuestion(question) {
  if (!question) return "Every sentence is labelled or skipped. Ctrl-C ends pslearn label.";
  if (!question.guessed) return "There are no guesses yet. Mark each span, then press Enter.";
  return "Correct what is wrong or missing, then press Enter." +
    (question.random ? " This sentence counts in the score." : "");
}

function showLabels() {
  const choices = state.types.map((type, i) => [LABEL_KEYS[i], type, type]);
  for (const [key, label, name] of [...choices, ["0", "O", "No label"]]) {
    const button = make("button", "", label === "O" ? "" : "typed");
    button.append(...(key ? [make("kbd", key.toUpperCase()), " "] : []), make("bdi", name));
    Object.assign(button.dataset, { key: key ?? "", label });
    button.style.setProperty("--hue", hueOf(label));
    button.addEventListener("click", () => send("label", { label }));
    byId("labels").append(button);
  }
}

function showQuestion(before) {
  const question = state.question;
  for (const button of document.querySelectorAll("button")) button.disabled = !question;
  byId("undo").disabled = !state.answers && !question?.drawn;
  byId("prompt").textContent = describeQuestion(question);
  byId("sentence").replaceChildren();
  if (!question) return;
  const tokens = question.words.map((word) => make("span", word, "word"));
  const gaps = question.gaps.map((gap) => make("span", gap, "gap"));
  tokens.forEach((word, i) => byId("sentence").append(gaps[i], word));
  for (const i of question.outside) tokens[i].classList.add("outside");
  for (const i of question.skipped) tokens[i].classList.add("skipped");
  for (const [spans, look] of [[question.spans, "given"], [question.guesses, "guess"]]) {
    for (const [start, end, type] of spans) {
      for (const piece of [...tokens.slice(start, end), ...gaps.slice(start + 1, end)]) {
        piece.classList.add(look);
        piece.style.setProperty("--hue", hueOf(type));
      }
      tokens[end - 1].dataset.type = type;
    }
  }
  const isSame = JSON.stringify(before?.words) === JSON.stringify(question.words);
  choose(isSame ? pointed ?? chosen : around(question.position));
}

function choose({ anchor, focus }) {
  const inside = (i) => Math.max(0, Math.min(state.question.words.length - 1, i));
  [chosen, pointed] = [{ anchor: inside(anchor), focus: inside(focus) }, null];
  showMark();
}

function showMark() {
  const { start, end } = marked();
  const pieces = [...byId("sentence").children]; // gap 0, word 0, gap 1, word 1, ...
  pieces.forEach((piece, i) => piece.classList.toggle("marked", i > 2 * start && i < 2 * end));
}

// Keys and the pointer

function move(key, widen) {
  const isRightToLeft = getComputedStyle(byId("sentence")).direction === "rtl";
  const step = (key === "ArrowRight") === isRightToLeft ? -1 : 1;
  const [{ start, end }, { anchor, focus }] = [marked(), pointed ?? chosen];
  const next = Math.max(0, Math.min(state.question.words.length - 1, step > 0 ? end : start - 1));
  choose(widen ? { anchor, focus: focus + step } : around(next));
  words()[chosen.focus].scrollIntoView({ block: "nearest" });
}

function buttonFor(event) {
  // By its place on the keyboard if it types no Latin letter or digit, as in Arabic or French.
  const place = /^(?:Key|Digit)(.)$/.exec(event.code)?.[1] ?? event.key;
  const key = (/^[a-z0-9?]$/i.test(event.key) ? event.key : place).toLowerCase();
  const named = {
    enter: "accept", " ": "confirm", n: "not", "?": "unsure", s: "skip", u: "undo", backspace: "undo",
  };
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
    choose(around(state.question.position));
  } else return;
  event.preventDefault();
});

function markSelection(event) {
  const selection = getSelection();
  const [all, from] = [words(), pressed];
  pressed = null;
  const isSelected = (word) => {
    const range = selection.getRangeAt(0).cloneRange();
    if (range.comparePoint(word, 0) > 0 || range.comparePoint(word, word.childNodes.length) < 0) {
      return false;
    }
    if (range.comparePoint(word, 0) === 0) range.setStart(word, 0);
    if (range.comparePoint(word, word.childNodes.length) === 0) range.setEndAfter(word);
    return range.toString() !== ""; // A selection may end at a word's edge without covering it.
  };
  const isPointedAt = (word) => word === event.target;
  const isDrag = !selection.isCollapsed || from !== event.target;
  // A press on a word's last half letter selects none of it.
  const isCovered = selection.isCollapsed ? isPointedAt : isSelected;
  const picked = all.filter((word) => word === from || isCovered(word));
  if (!picked.length || !byId("card").contains(from)) return;
  selection.removeAllRanges();
  const [first, last] = [all.indexOf(picked[0]), all.indexOf(picked.at(-1))];
  choose({ anchor: event.shiftKey ? chosen.anchor : first, focus: last });
  if (isDrag || event.shiftKey) send("draw");
}

function followPointer(event) {
  if (!state?.question || event.buttons || !(event.movementX || event.movementY)) return;
  const place = [...byId("sentence").children].indexOf(event.target);
  const word = Math.floor(place / 2);
  const isOnWord = place >= 0 && (place % 2 === 1 || spanAt(word)?.[0] < word);
  // A clicked word stays marked alone, even within a guess, until the pointer leaves it.
  const isClicked = !pointed && chosen.anchor === word && chosen.focus === word;
  pointed = isOnWord && !isClicked ? around(word) : null;
  showMark();
}

document.addEventListener("mousemove", followPointer);
document.addEventListener("mouseup", markSelection);
document.addEventListener("mousedown", (event) => {
  pressed = event.target;
  // A clicked button must not take the focus, or Enter would press it again.
  if (event.target.closest("button")) event.preventDefault();
});
for (const [id, act] of Object.entries({
  accept: () => send("accept"),
  skip: () => send("skip", { start: 0, end: state.question.words.length }),
  undo: () => send("undo"),
  confirm: () => send("label", { label: markedType() }),
  not: () => send("not", { label: markedType() }),
  unsure: () => send("skip"),
})) byId(id).addEventListener("click", act);
poll();
