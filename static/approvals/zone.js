// Preselects the reader's own time zone. Without this script, the form shows and uses UTC.
"use strict";

(() => {
  // Browsers and servers may know one zone by different names, so both go through the browser.
  function resolved(timeZone) {
    try {
      return new Intl.DateTimeFormat("en", { timeZone }).resolvedOptions().timeZone;
    } catch {
      return null;
    }
  }

  const own = resolved(undefined);
  for (const select of document.querySelectorAll("select[data-own-zone]")) {
    const names = [...select.options].map((option) => option.value);
    const name = names.includes(own) ? own : names.find((each) => resolved(each) === own);
    if (name && select.selectedIndex === 0) select.value = name;
  }
})();
