// Enhancements for the inbox and the plan page. Both work without JavaScript.
"use strict";

// The ticked plans, each as "ID DIGEST". They last as long as the tab, and belong to one person.
const ticks = {
  read() {
    try {
      return JSON.parse(sessionStorage.getItem("ticks")) ?? this.last;
    } catch {
      return this.last; // The browser allows no storage, so they last as long as the page.
    }
  },
  write(person, values) {
    this.last = { person, values: [...values] };
    try {
      sessionStorage.setItem("ticks", JSON.stringify(this.last));
    } catch {}
  },
  last: { values: [] },
};

// A page marks each plan that this person has decided, or can no longer approve in a batch.
function untickDecided() {
  const decided = [...document.querySelectorAll("[data-untick]")].map((each) => each.dataset.untick);
  const { person, values } = ticks.read();
  ticks.write(person, values.filter((value) => !decided.includes(value.split(" ")[0])));
}
untickDecided();
document.addEventListener("htmx:afterSwap", untickDecided);

// When the poll changes the choices, Approve may take Decline's place, or the reverse. A click that
// was already on its way must not land on it.
document.addEventListener("htmx:oobAfterSwap", ({ detail }) => {
  if (detail.target.id !== "decision") return;
  for (const button of detail.target.querySelectorAll("[name=decision]")) {
    button.disabled = true;
    setTimeout(() => { button.disabled = false; }, 1500);
  }
});

// The inbox: the selection survives other pages and each refresh, and the arrow keys move between rows.
(() => {
  const form = document.getElementById("selection");
  if (!form) return;
  const [all, none, summary] = ["select-all", "select-none", "selected"].map((id) => document.getElementById(id));
  const prompt = summary.textContent;
  const boxes = () => [...form.querySelectorAll("#list [name=plan]")];
  let selected;

  function restore() {
    const { person, values } = ticks.read();
    selected = new Set(person === form.dataset.person ? values : []);
    show();
  }

  function show() {
    ticks.write(form.dataset.person, selected);
    const elsewhere = new Set(selected);
    for (const box of boxes()) box.checked = elsewhere.delete(box.value);
    // A selected plan that is not in this list is still submitted. The next page says if it no longer waits.
    for (const input of form.querySelectorAll("[type=hidden][name=plan]")) input.remove();
    for (const value of elsewhere) {
      form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "plan", value }));
    }
    const gone = elsewhere.size ? `, ${elsewhere.size} not on this page` : "";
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
  restore();
  document.addEventListener("htmx:afterSwap", restore);
  // On the way back, the browser restores the page or its checkboxes as they were then.
  window.addEventListener("pageshow", restore);

  form.addEventListener("keydown", (event) => {
    const step = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
    const row = step && event.target.closest("tbody tr")?.[step];
    if (!row) return;
    event.preventDefault();
    (row.querySelector(event.target.localName) ?? row.querySelector("a")).focus();
  });
})();
