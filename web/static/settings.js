// Keeps what the settings forms say in step with what is saved.

for (const form of document.querySelectorAll(".setting form")) {
  const remove = (selector) => form.querySelectorAll(selector).forEach((each) => each.remove());
  const key = form.querySelector("[type=password]");
  let sentKey;

  form.addEventListener("input", () => remove(".outcome .good"));
  form.addEventListener("htmx:before:request", () => {
    remove(".outcome .notice");
    sentKey = key?.value;
  });
  form.addEventListener("htmx:after:swap", () => {
    const saved = form.querySelector("[data-cleared]");
    if (!saved) return;
    if (key && key.value === sentKey) key.value = "";
    for (const box of form.querySelectorAll("[type=checkbox]")) {
      if (saved.dataset.cleared.split(" ").includes(box.name)) box.checked = false;
    }
    saved.remove();
  });
}

// A model, an address, a key and a consent all belong to one provider.
for (const select of document.querySelectorAll("select[data-provider]")) {
  const { form } = select;
  const suggest = () => {
    const { model = "", address = "" } = select.selectedOptions[0].dataset;
    form.querySelector("[name$=model]").placeholder = model;
    form.querySelector("[name$=baseURL]").placeholder = address;
  };
  suggest();
  select.addEventListener("change", () => {
    suggest();
    const savedKey = form.querySelector(".saved-key");
    savedKey.hidden = select.value !== savedKey.dataset.provider;
    for (const input of form.querySelectorAll("input:enabled")) {
      if (input.type === "checkbox") input.checked = false;
      else if (input.type !== "hidden") input.value = "";
    }
  });
}
