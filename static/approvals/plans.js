// Enhancements for the inbox and the plan page. Both work without JavaScript.
"use strict";

// The inbox: the selection survives each refresh of the list, and the arrow keys move between rows.
(() => {
  const form = document.getElementById("selection");
  if (!form) return;
  const [all, none, summary] = ["select-all", "select-none", "selected"].map((id) => document.getElementById(id));
  const prompt = summary.textContent;
  const boxes = () => [...form.querySelectorAll("#list [name=plan]")];
  const selected = new Set();

  function show() {
    const elsewhere = new Set(selected);
    for (const box of boxes()) box.checked = elsewhere.delete(box.value);
    // A selected plan that has left the list is still submitted. The next page says what became of it.
    for (const input of form.querySelectorAll("[type=hidden][name=plan]")) input.remove();
    for (const value of elsewhere) {
      form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "plan", value }));
    }
    const gone = elsewhere.size ? `, ${elsewhere.size} no longer in this list` : "";
    const words = selected.size ? `${selected.size} selected${gone}` : prompt;
    if (summary.textContent !== words) summary.textContent = words;
    all.hidden = none.hidden = false;
  }

  form.addEventListener("change", ({ target }) => {
    selected[target.checked ? "add" : "delete"](target.value);
    show();
  });
  all.addEventListener("click", () => {
    for (const box of boxes()) selected.add(box.value);
    show();
  });
  none.addEventListener("click", () => {
    selected.clear();
    show();
  });
  document.addEventListener("htmx:afterSwap", show);
  // By now the browser has restored the checkboxes, if the reader came back to this page.
  window.addEventListener("pageshow", () => {
    for (const box of boxes()) if (box.checked) selected.add(box.value);
    show();
  });

  form.addEventListener("keydown", (event) => {
    const step = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
    const row = step && event.target.closest("tbody tr")?.[step];
    if (!row) return;
    event.preventDefault();
    (row.querySelector(event.target.localName) ?? row.querySelector("a")).focus();
  });
})();

// The plan page: a half-typed reason survives a trip to the sign-in page, or to another plan.
(() => {
  const reason = document.querySelector("#decision textarea");
  if (!reason) return;
  const key = `reason ${location.pathname}`;
  const person = reason.form?.dataset.draft;
  try {
    const draft = JSON.parse(sessionStorage.getItem(key));
    if (draft && draft.person === person) reason.value ||= draft.text;
    else sessionStorage.removeItem(key);
    if (!person) return;
    reason.addEventListener("input", () => {
      sessionStorage.setItem(key, JSON.stringify({ person, text: reason.value }));
    });
  } catch {
    // The browser allows no storage, so there are no drafts.
  }
})();
