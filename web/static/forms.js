// Keeps what is typed: a theme changes in place, and leaving an unsaved draft asks first.

const unsaved = new Set();

document.addEventListener("input", ({ target }) => {
  if (target.form?.matches(".draft")) unsaved.add(target.form);
  if (target.matches(".items > :last-child") && target.value) {
    const next = target.cloneNode();
    next.value = "";
    target.after(next);
  }
});

document.addEventListener("htmx:after:request", ({ target, detail }) => {
  if (detail.ctx.response.status < 400) unsaved.delete(target.closest?.("form"));
});

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-discard]")) unsaved.clear();
  const chosen = target.closest("[name=theme]");
  if (!chosen) return;
  document.documentElement.dataset.theme = chosen.value;
  for (const button of chosen.parentElement.children) button.ariaPressed = button === chosen;
  document.dispatchEvent(new Event("theme"));
});

addEventListener("beforeunload", (event) => {
  if ([...unsaved].some((form) => form.isConnected)) event.preventDefault();
});
