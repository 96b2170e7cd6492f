// What every form does: one action at a time, with its progress and its refusal shown under the button.

const MOST_BYTES_READ = 200 << 20;

const byId = (id) => document.getElementById(id);

function showProgress(form, text, share = null) {
  const box = form.querySelector(".progress");
  box.hidden = false;
  box.querySelector("p").textContent = share === null ? text : `${text} ${Math.round(100 * share)}%`;
  if (share === null) box.querySelector("progress").removeAttribute("value");
  else box.querySelector("progress").value = share;
}

function showProblem(form, error) {
  const notice = form.querySelector(".problem");
  notice.hidden = error === null;
  notice.textContent = error === null ? "" : refusalText(error, form);
}

/** `action` is given the button that was pressed, and the form. Presses are ignored until it ends. */
function onSubmit(form, action) {
  function rest() {
    form.ariaBusy = "false";
    form.querySelector(".progress").hidden = true;
  }

  if (!form) return; // a page leaves out the forms that its model or its visitor has no use for
  addEventListener("pageshow", (event) => event.persisted && rest());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    showProblem(form, null);
    try {
      await action(event.submitter, form);
    } catch (error) {
      showProblem(form, error);
      form.querySelector(".problem").scrollIntoView({ block: "nearest" });
    }
    rest();
  });
}

/** Never resolves, so the form stays busy while a slow link loads the next page. */
const goTo = (url) => new Promise(() => location.assign(url));

/** The options that are filled in. Check boxes that share a name give a list. */
function optionsOf(part) {
  const options = {};
  for (const field of part.querySelectorAll("[name]")) {
    if (!field.value || (["checkbox", "radio"].includes(field.type) && !field.checked)) continue;
    if ("list" in field.dataset) (options[field.name] ??= []).push(field.value);
    else if ("column" in field.dataset) (options[field.name] ??= Object.create(null))[field.dataset.column] = field.value;
    else options[field.name] = field.value;
  }
  return options;
}

/** The picked file as it is on the disk now, for it may have been corrected since it was picked. */
async function pickedFile(form) {
  // Chromium refuses a File that has changed since its first use, so only copies of the input's own are used.
  const [file] = form.querySelector("[type=file]").cloneNode().files;
  if (!file) throw new Error("Pick a file first.");
  // Firefox would upload a changed file under its old size, but it reads one whole.
  const content = file.size <= MOST_BYTES_READ && (await file.arrayBuffer().catch(() => null));
  return content ? new File([content], file.name) : file;
}

/** Calls `action` on every pick, and tells it if the file is another one. Its reading options are then cleared. */
function onPick(form, action = () => {}) {
  const input = form.querySelector("[type=file]");
  let name = null;
  addEventListener("pageshow", () => setTimeout(() => (name = input.files[0]?.name ?? null)));
  function picked() {
    const isAnother = name !== null && name !== input.files[0]?.name;
    name = input.files[0]?.name ?? name;
    if (isAnother) for (const field of form.querySelectorAll(".reading [name]")) field.value = "";
    showProblem(form, null);
    action(isAnother);
  }

  input.addEventListener("change", picked);
  input.addEventListener("cancel", picked); // what Chromium fires when the same file is picked again
}

async function upload(form, url, options, headers = {}) {
  const onUpload = (share) => (share < 1 ? showProgress(form, "Uploading", share) : showProgress(form, "Reading the file…"));
  return call("POST", url, { body: formBody(await pickedFile(form), options), headers, onUpload });
}

/** Uploads the form's file to a route that makes a model, and opens that model's page. */
async function makeModel(form, url, options) {
  // The key outlives a try that got no answer, so that the next try can't make a second model.
  form.dataset.idempotencyKey ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
  const forgetKey = () => delete form.dataset.idempotencyKey;
  form.addEventListener("input", forgetKey, { once: true });
  const reply = await upload(form, url, options, { "Idempotency-Key": form.dataset.idempotencyKey }).catch((error) => {
    if (error.status !== 0) forgetKey();
    throw error;
  });
  forgetKey();
  await goTo(`?model=${encodeURIComponent((await asJson(reply)).id)}`);
}

byId("sign-out")?.addEventListener("click", () => call("DELETE", "session").finally(() => location.reload()));
