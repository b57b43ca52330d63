// What HTML and htmx cannot do alone: keys, copying, and landing on a message.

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
  for (const [name, value] of [...request.body]) if (!value) request.body.delete(name);
});

document.addEventListener("htmx:error", ({ detail }) => {
  if (!(detail.error instanceof TypeError)) return; // how fetch says that nobody answered
  const toast = document.createElement("p");
  Object.assign(toast, { className: "toast passing", textContent: document.body.dataset.offline });
  toasts.replaceChildren(toast);
});

// A model, an address, a key and a consent all belong to one provider.
for (const select of all("[data-provider]")) {
  const suggest = () => {
    const { model = "", address = "" } = select.selectedOptions[0].dataset;
    select.form.querySelector("[name$=model]").placeholder = model;
    select.form.querySelector("[name$=baseURL]").placeholder = address;
  };
  suggest();
  select.addEventListener("change", () => {
    suggest();
    for (const input of all("input:enabled", select.form)) {
      if (input.type === "checkbox") input.checked = false;
      else if (input.type !== "hidden") input.value = "";
    }
  });
}

function occurrences(root, words) {
  const ranges = [];
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    for (const word of new Set(words)) {
      for (let at = -1; (at = node.data.indexOf(word, at + 1)) >= 0; ) {
        const range = new Range();
        range.setStart(node, at);
        range.setEnd(node, at + word.length);
        ranges.push(range);
      }
    }
  }
  return ranges;
}

const message = document.querySelector("[data-target]");
if (message) {
  const ranges = occurrences(message, JSON.parse(message.dataset.target));
  CSS.highlights?.set("match", new Highlight(...ranges));
  addEventListener("load", () => {
    message.focus({ preventScroll: true });
    message.scrollIntoView();
    const top = ranges[0]?.getBoundingClientRect().top;
    if (top > innerHeight * 0.8) scrollBy(0, top - innerHeight / 2);
  });
}
