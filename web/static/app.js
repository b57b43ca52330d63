// What HTML and htmx cannot do alone: keys, copying, filters, and keeping what was typed.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const toasts = document.getElementById("toasts");

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const focused = document.activeElement;
  const typing = focused.matches("input:not([type=checkbox]), textarea, select");
  const arrows = focused.matches("[type=search], .title") ? { ArrowDown: 1, ArrowUp: -1 } : {};
  const step = { ...arrows, ...(typing ? {} : { j: 1, k: -1 }) }[event.key];
  if (step) {
    const stops = all("[type=search], .title");
    stops[stops.indexOf(focused) + step]?.focus();
  } else if (event.key === "/" && !typing) {
    const box = document.querySelector(".large [type=search]");
    box ? (box.focus(), box.select()) : location.assign("/search");
  } else {
    if (event.key === "Escape") toasts.replaceChildren();
    return;
  }
  event.preventDefault();
});

document.addEventListener("click", async ({ target }) => {
  if (target.closest("[data-dismiss]")) toasts.replaceChildren();
  const button = target.closest("[data-copy]");
  if (!button) return;
  await navigator.clipboard.writeText(button.previousElementSibling.textContent);
  button.classList.add("copied");
  setTimeout(() => button.classList.remove("copied"), 1500);
});

document.addEventListener("htmx:config:request", (event) => {
  const { request, sourceElement } = event.detail.ctx;
  if (document.hidden && sourceElement.matches("[hx-trigger^=every]")) event.preventDefault();
  if (!sourceElement.matches(".filters")) return;
  // The address names only the filters in use.
  const inUse = [...request.body].filter(([, value]) => value);
  request.body = new URLSearchParams(inUse);
});

document.addEventListener("htmx:error", ({ detail }) => {
  if (!(detail.error instanceof TypeError)) return; // how fetch says that nobody answered
  const toast = document.createElement("p");
  Object.assign(toast, { className: "toast passing", textContent: document.body.dataset.offline });
  toasts.replaceChildren(toast);
});

// An age and a first day both set `since`, so the one that is chosen empties the other.
document.addEventListener(
  "input",
  (event) => {
    const { form, name, type, value } = event.target;
    if (!form?.matches(".filters")) return;
    if (type === "date" && value && value < "1971") return event.stopPropagation(); // half a year
    const [age, first, last] = all("select[name=since], .period input", form);
    if (event.target === age) first.value = last.value = "";
    else if (type === "date" && (name === "since" || !age.value)) {
      age.selectedIndex = first.value || last.value ? age.length - 1 : 0; // "These days"
    }
  },
  { capture: true },
);

// A tab that was left open locks itself when it is shown again after a sign-out.
document.addEventListener("visibilitychange", async () => {
  if (document.hidden) return;
  const answer = await fetch("/signed-in").catch(() => null);
  if (answer?.status === 401) location.reload();
});

const FIELDS = "input:not([type=hidden], [type=password]), textarea, select";

function isEdited(field) {
  if (["checkbox", "radio"].includes(field.type)) return field.checked !== field.defaultChecked;
  if (!field.options) return field.value !== field.defaultValue;
  const chosenAtFirst = [...field.options].findIndex((option) => option.defaultSelected);
  return field.selectedIndex !== Math.max(chosenAtFirst, 0);
}

// A part of the page that refreshes itself waits while there is unsaved text in it.
document.addEventListener("htmx:before:swap", (event) => {
  const part = event.detail.ctx.sourceElement;
  if (!part.matches("[hx-trigger^=every]")) return;
  const isInUse = (field) => isEdited(field) || field === document.activeElement;
  if (all(FIELDS, part).some(isInUse)) event.preventDefault();
});

// A list in a note's form always ends with an empty box.
function addItemAfter(field) {
  if (!field.matches(".items > :last-child") || !field.value) return;
  field.after(Object.assign(field.cloneNode(), { value: "" }));
}
document.addEventListener("input", ({ target }) => addItemAfter(target));

// An action such as a change of theme loads the page again. What was typed in the other forms
// is carried over, but never a key. A note's draft also outlasts Reload, and a link and Back.
function fieldKey(field) {
  const namesakes = all(FIELDS, field.form).filter((other) => other.name === field.name);
  return `${field.form.getAttribute("hx-post")} ${field.name} ${namesakes.indexOf(field)}`;
}
const postedFields = () => all(FIELDS).filter((field) => field.form?.hasAttribute("hx-post"));

let sentForm;
let isRefreshing = false;
document.addEventListener("htmx:after:request", ({ detail: { ctx } }) => {
  if (!ctx.response.status || ctx.response.status >= 400) return;
  if (ctx.hx.refresh || ctx.hx.redirect) sentForm = ctx.request.form;
  if (ctx.hx.refresh) isRefreshing = true;
});

const storageKey = () => `typed ${location.pathname}${location.search}`;
addEventListener("pagehide", () => {
  const isKept = (form) => form !== sentForm && (isRefreshing || form.hasAttribute("data-draft"));
  const unsaved = postedFields().filter((each) => isKept(each.form) && isEdited(each));
  const typed = unsaved.map((each) => [fieldKey(each), { value: each.value, checked: each.checked }]);
  if (typed.length) sessionStorage.setItem(storageKey(), JSON.stringify(typed));
});

// Whoever follows a link to a form, as after Cancel, starts afresh.
const isReturning = performance.getEntriesByType("navigation")[0].type !== "navigate";
const carriedOver = new Map(isReturning ? JSON.parse(sessionStorage.getItem(storageKey())) : []);
sessionStorage.removeItem(storageKey());
function restoreTyped() {
  for (const [key, typed] of carriedOver) {
    const field = postedFields().find((each) => fieldKey(each) === key);
    if (!field) continue; // its part of the page may load later
    carriedOver.delete(key);
    Object.assign(field, typed);
    addItemAfter(field);
    field.closest("details")?.setAttribute("open", "");
  }
}
restoreTyped();
document.addEventListener("htmx:after:swap", restoreTyped);

// htmx starts a moment after the page is shown, and would miss what was typed before that.
htmx.process(document.body);
for (const form of all(".filters")) {
  if (all(FIELDS, form).some(isEdited)) form.dispatchEvent(new Event("input"));
}
