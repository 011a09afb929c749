// What every page gains from JavaScript. Each page also works without it.
"use strict";

(() => {
  // Moments, in the reader's zone and in the same format as the `when` filter.

  function showLocalTime(element) {
    const parts = new Intl.DateTimeFormat("en-US", {
      year: "numeric", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit",
      second: "2-digit", hourCycle: "h23", timeZoneName: "short",
    }).formatToParts(new Date(element.dateTime));
    const at = Object.fromEntries(parts.map(({ type, value }) => [type, value]));
    const seconds = element.dataset.local === "seconds" ? `:${at.second}` : "";
    element.textContent = `${at.day} ${at.month} ${at.year}, ${at.hour}:${at.minute}${seconds} ${at.timeZoneName}`;
  }

  // Countdowns and ages, in the same words as the `duration` filter.

  function duration(seconds) {
    const parts = [
      [seconds / 86400, "d"], [(seconds / 3600) % 24, "h"],
      [(seconds / 60) % 60, "min"], [seconds % 60, "s"],
    ].map(([count, unit]) => [Math.floor(count), unit]);
    const first = parts.findIndex(([count]) => count);
    if (first < 0) return "0 s";
    const shown = parts.slice(first, first + (first === 2 && seconds >= 600 ? 1 : 2));
    return shown.filter(([count]) => count).map((part) => part.join(" ")).join(" ");
  }

  const arrivals = new WeakMap();

  function tick() {
    for (const element of document.querySelectorAll("time[data-left], time[data-age]")) {
      if (!arrivals.has(element)) arrivals.set(element, Date.now());
      const elapsed = Math.floor((Date.now() - arrivals.get(element)) / 1000);
      const { left, age } = element.dataset;
      let words = "no time left";
      if (age !== undefined) words = `${duration(Number(age) + elapsed)} ago`;
      else if (left > elapsed) words = `${duration(left - elapsed)} left`;
      if (element.textContent !== words) element.textContent = words;
    }
  }

  function showTimes() {
    for (const element of document.querySelectorAll("time[data-local]")) {
      showLocalTime(element);
      delete element.dataset.local;
    }
    tick();
  }

  showTimes();
  document.addEventListener("htmx:afterSwap", showTimes);
  document.addEventListener("htmx:load", showTimes);
  setInterval(tick, 1000);

  // A request that fails is never a silent nothing.

  const notice = document.getElementById("request-failure");
  let writeFailed = false;

  function explain(xhr, isWrite) {
    if (xhr.status && xhr.getResponseHeader("Content-Type")?.startsWith("text/plain")) {
      return xhr.responseText;
    }
    const cause = xhr.status
      ? `The server answered with error ${xhr.status}.`
      : "The server cannot be reached.";
    return isWrite
      ? `${cause} What you did may or may not have been saved. Reload the page and check.`
      : `${cause} This page may be out of date.`;
  }

  function report({ detail }, failed) {
    const isWrite = detail.requestConfig.verb !== "get";
    // Background polling must not wipe out the news that a decision did not go through.
    if (writeFailed && !isWrite) return;
    writeFailed = failed && isWrite;
    notice.hidden = !failed;
    const words = failed ? explain(detail.xhr, isWrite) : "";
    const paragraph = notice.querySelector("p");
    if (paragraph.textContent !== words) paragraph.textContent = words;
  }

  for (const name of ["htmx:responseError", "htmx:sendError", "htmx:timeout"]) {
    document.addEventListener(name, (event) => report(event, true));
  }
  document.addEventListener("htmx:beforeSwap", (event) => {
    if (!event.detail.isError) report(event, false);
  });
  notice.querySelector("button").addEventListener("click", () => {
    notice.hidden = true;
    writeFailed = false;
  });

  // What is being typed outlives the session: see effects/web/unrecorded.py.

  let typedIn = null;
  let leaving = false;

  function keepAndSignIn(form) {
    leaving = true;
    const mark = Object.assign(document.createElement("input"), { type: "hidden", name: "form_draft" });
    form.append(mark);
    HTMLFormElement.prototype.submit.call(form);
    mark.remove();
  }

  document.addEventListener("input", ({ target }) => {
    if (target.form?.elements.form_author && !["password", "checkbox"].includes(target.type)) typedIn = target.form;
  });
  window.addEventListener("submit", ({ target, defaultPrevented }) => {
    leaving = !defaultPrevented && "form_author" in target.elements;
  });
  window.addEventListener("pageshow", () => { leaving = false; });
  document.addEventListener("htmx:beforeOnLoad", (event) => {
    if (!event.detail.xhr.getResponseHeader("HX-Redirect")) return;
    if (leaving) return event.preventDefault(); // The answer to the form decides where to go.
    if (!typedIn?.isConnected) return;
    event.preventDefault();
    keepAndSignIn(typedIn);
  });
  document.addEventListener("counterfoil:signed-out", ({ target }) => keepAndSignIn(target));

  // A kept form's text goes back into the page's own form. Ticks are statements, so they do not.
  const kept = document.querySelector("#unrecorded form");
  if (kept) {
    const address = (form) => new URL(form.getAttribute("action") ?? "", location).pathname;
    const values = new FormData(kept);
    for (const control of document.querySelectorAll("main :is(input, textarea, select)")) {
      const { form, type, name } = control;
      if (!form?.elements.form_author || address(form) !== address(kept) || !values.has(name)) continue;
      if (type === "radio") control.checked = control.value === values.get(name);
      else if (!["hidden", "checkbox", "file", "select-multiple"].includes(type)) control.value = values.get(name);
    }
  }

  // The second click of a double click would send the form again, losing the answer to the first
  // with its token or password, or else land on whichever button the next page has in that place.

  document.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (event.detail > 1 && button?.form?.method === "post") event.preventDefault();
  });

  // The account menu closes as menus do.

  const menu = document.querySelector("details.menu");
  document.addEventListener("click", ({ target }) => {
    if (menu && !menu.contains(target)) menu.open = false;
  });
  menu?.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    menu.open = false;
    menu.querySelector("summary").focus();
  });
})();
