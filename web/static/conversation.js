// Lands on the message that was asked for, and keeps the reader's place from then on.

const messages = document.getElementById("messages");
const topOf = (element) => element.getBoundingClientRect().top;
const entries = () => [...messages.querySelectorAll(".message, .step")];
const firstInView = () => entries().find((entry) => entry.getBoundingClientRect().bottom > 0);
// A step has no id of its own. Its call does.
const idOf = (entry) => entry.id || entry.querySelector("[id]").id;
const entryOf = (id) => document.getElementById(id)?.closest(".message, .step");
let hasGrown = false;

// The browser would bring back an offset, but not the messages and open steps that were above it.
history.scrollRestoration = "manual";

function rememberPlace() {
  const first = firstInView();
  if (!first) return;
  const open = entries().filter((entry) => entry.open).map(idOf);
  const place = { id: idOf(first), top: topOf(first), open };
  const address = new URL(location);
  if (hasGrown) {
    address.searchParams.delete("before");
    address.searchParams.delete("from");
    address.searchParams.set("near", place.id.slice(1));
    address.hash = "";
  }
  // Without its own mark in the state, htmx would replace it.
  history.replaceState({ htmx: true, place }, "", address);
}

function returnTo({ id, top, open }) {
  for (const step of messages.querySelectorAll(".step")) step.open = open.includes(idOf(step));
  scrollBy(0, topOf(entryOf(id)) - top);
}

function landOn(message) {
  message.focus({ preventScroll: true });
  message.scrollIntoView();
  const mark = message.querySelector("mark");
  if (mark && topOf(mark) > innerHeight * 0.6) scrollBy(0, topOf(mark) - innerHeight * 0.4);
}

addEventListener("load", () => {
  const place = history.state?.place;
  const target = messages.querySelector("[data-target]");
  if (place && entryOf(place.id)) returnTo(place);
  else if (target) landOn(target);
  addEventListener("scrollend", rememberPlace);
});
document.addEventListener("click", ({ target }) => target.closest("a") && rememberPlace());

// What is on the screen stays where it is when earlier messages come in above it.
let steady;
document.addEventListener("htmx:before:swap", ({ target }) => {
  if (!messages.contains(target)) return;
  hasGrown = true;
  const entry = firstInView();
  steady = entry && { entry, top: topOf(entry) };
});
document.addEventListener("htmx:before:settle", () => {
  if (steady) scrollBy(0, topOf(steady.entry) - steady.top);
  steady = null;
});
