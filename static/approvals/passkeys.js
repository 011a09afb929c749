// Before a form is submitted, signs it with a passkey or creates one. The server checks the result.
"use strict";

(() => {
  const ERROR_MESSAGES = {
    NotAllowedError: "The passkey was cancelled, timed out or could not check that it is you. Nothing was changed.",
    InvalidStateError: "This device already holds one of your passkeys. Choose another device or key.",
  };
  const busy = new WeakSet();

  async function sign(form, button, url) {
    const body = new FormData(form, button);
    const response = await fetch(url, { method: "POST", body, redirect: "manual" }).catch(() => {
      throw new Error("Counterfoil did not answer. Nothing was changed.");
    });
    if (response.status === 409) throw new Error(await response.text());
    if (response.type === "opaqueredirect" || response.status === 403) {
      form.dispatchEvent(new Event("counterfoil:signed-out", { bubbles: true }));
    }
    if (!response.ok) throw new Error("You may have been signed out. Reload the page and try again.");
    const publicKey = PublicKeyCredential.parseRequestOptionsFromJSON(await response.json());
    return serialise(await navigator.credentials.get({ publicKey }), "authenticatorData", "signature");
  }

  async function create(options) {
    const publicKey = PublicKeyCredential.parseCreationOptionsFromJSON(JSON.parse(options));
    return serialise(await navigator.credentials.create({ publicKey }), "attestationObject");
  }

  // Not by toJSON, which throws on the imitation of a credential that a password manager returns.
  function serialise({ id, rawId, type, response }, ...parts) {
    const encoded = ["clientDataJSON", ...parts].map((part) => [part, base64url(response[part])]);
    return JSON.stringify({ id, rawId: base64url(rawId), type, response: Object.fromEntries(encoded) });
  }

  function base64url(buffer) {
    const base64 = btoa(String.fromCharCode(...new Uint8Array(buffer)));
    return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  }

  // On the document, because the plan page replaces its form when the choices in it change.
  document.addEventListener("submit", async (event) => {
    const { target: form, submitter: button } = event;
    const field = form.querySelector("[data-passkey]");
    if (!field || field.value) return;
    if (!button?.hasAttribute("data-sign") && !form.querySelector("[data-sign]:checked")) return;
    event.preventDefault();
    if (busy.has(form)) return;
    busy.add(form);
    const { origin, challenge, options } = field.dataset;
    const problem = form.querySelector("[data-passkey-problem]");
    problem.hidden = true;
    try {
      if (location.origin !== origin) throw new Error(`Passkeys work only at ${origin}.`);
      if (!window.PublicKeyCredential?.parseRequestOptionsFromJSON) {
        throw new Error("This browser cannot use passkeys here. Update it, or use another.");
      }
      field.value = await (options ? create(options) : sign(form, button, challenge));
      form.requestSubmit(button);
    } catch (error) {
      problem.textContent = ERROR_MESSAGES[error.name] ?? error.message;
      problem.hidden = false;
    } finally {
      field.value = ""; // A signature is valid once, so the back button must not bring it back.
      busy.delete(form);
    }
  });
})();
