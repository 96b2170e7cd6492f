// Drives the forms on the home page and on a model's page through the public API.
// Users' text reaches the page only through textContent and Option.

const POLL_MS = 400;
const HEAD_BYTES = 1 << 20;
const MAX_CLASSES_SHOWN = 8;

const byId = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;

/** Resolves to the reply's JSON, or rejects with the problem's detail. fetch() can't report an upload's progress. */
function call(method, url, body = null, onUpload = null) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, url);
    request.responseType = "json";
    if (typeof body === "string") request.setRequestHeader("Content-Type", "application/json");
    if (onUpload) request.upload.onprogress = (event) => onUpload(event.loaded / event.total);
    request.onerror = () => reject(new Error("The server did not answer. Check that it is running, and try again."));
    request.onload = () => {
      if (request.status === 401) location.reload(); // brings up the sign-in form
      else if (request.status < 400) resolve(request.response);
      else reject(new Error(request.response?.detail ?? `The server answered ${request.status}.`));
    };
    request.send(body);
  });
}

/** Runs an action, and shows in `notice` why it failed. */
async function reporting(notice, action) {
  notice.hidden = true;
  try {
    await action();
  } catch (error) {
    notice.textContent = error.message;
    notice.hidden = false;
  }
}

function showProgress(text, share = null) {
  byId("progress").hidden = false;
  byId("stage").textContent = share === null ? text : `${text} ${percent(share)}`;
  if (share === null) byId("bar").removeAttribute("value");
  else byId("bar").value = share;
}

function formBody(file, fields) {
  const body = new FormData();
  for (const field of fields) {
    const chosen = field.multiple ? [...field.selectedOptions].map((option) => option.value) : field.value;
    if (chosen.length) body.append(field.name, field.multiple ? JSON.stringify(chosen) : chosen);
  }
  body.append("file", file);
  return body;
}

/** A big text file is asked about by its first lines, so that it is uploaded whole only once. */
async function columnsOf(file, fields) {
  const ask = async (part) => (await call("POST", "columns", formBody(part, fields))).columns;
  if (file.size <= HEAD_BYTES || !/\.(csv|tsv|txt)$/i.test(file.name)) return ask(file);
  const head = new Uint8Array(await file.slice(0, HEAD_BYTES).arrayBuffer());
  return ask(file.slice(0, head.lastIndexOf("\n".charCodeAt(0)) + 1)).catch(() => ask(file));
}

function offerColumns(select, columns) {
  const chosen = new Set([...select.selectedOptions].map((option) => option.value));
  const options = document.createDocumentFragment();
  if (!select.multiple) options.append(new Option(select.dataset.columns, ""));
  for (const { name, type } of columns) {
    options.append(new Option(type ? `${name} (${type})` : name, name, false, chosen.has(name)));
  }
  select.replaceChildren(options);
  select.disabled = columns.length === 0;
}

function setUpTraining(form) {
  const readingFields = form.querySelectorAll("#reading [name]");
  let latestReading = 0;

  async function readColumns() {
    const reading = ++latestReading;
    const [file] = byId("file").files;
    let columns = [];
    byId("start").disabled = true;
    showProgress("Reading the columns…");
    try {
      if (file) columns = await columnsOf(file, readingFields);
    } catch (error) {
      if (reading === latestReading) throw error;
    } finally {
      if (reading === latestReading) {
        for (const select of form.querySelectorAll("[data-columns]")) offerColumns(select, columns);
        byId("start").disabled = columns.length === 0;
        byId("progress").hidden = true;
      }
    }
  }

  async function train() {
    const body = formBody(byId("file").files[0], form.querySelectorAll("[name]"));
    const onUpload = (share) => (share < 1 ? showProgress("Uploading", share) : showProgress("Reading the table…"));
    byId("start").disabled = true;
    try {
      const model = await call("POST", "models?wait=0", body, onUpload);
      location.assign(`?model=${encodeURIComponent(model.id)}`);
    } finally {
      byId("start").disabled = false;
      byId("progress").hidden = true;
    }
  }

  const refresh = () => reporting(byId("problem"), readColumns);
  for (const field of [byId("file"), ...readingFields]) field.addEventListener("change", refresh);
  if (byId("file").files.length) refresh(); // the browser kept the file across a reload
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    reporting(byId("problem"), train);
  });
}

/** Keeps asking after a failed request, because training goes on when the server restarts. */
async function watchTraining(modelUrl) {
  let finished = false;
  await reporting(byId("problem"), async () => {
    const { status, progress } = await call("GET", modelUrl);
    if (status === "queued") showProgress("Waiting for other jobs to finish…");
    else if (status === "training") showProgress("Growing trees", progress);
    else finished = true;
  });
  if (finished) location.reload();
  else setTimeout(watchTraining, POLL_MS, modelUrl);
}

function showVotes(shares) {
  const classes = JSON.parse(byId("votes").dataset.classes); // as text: JavaScript would round a long integer
  const ranked = shares.map((share, i) => [classes[i], share]).sort((a, b) => b[1] - a[1]);
  const rows = ranked.slice(0, MAX_CLASSES_SHOWN).map(([name, share]) => {
    const row = byId("vote").content.cloneNode(true);
    const [nameCell, , shareCell] = row.querySelectorAll("td");
    nameCell.textContent = name;
    shareCell.textContent = percent(share);
    row.querySelector("progress").value = share;
    return row;
  });
  byId("votes").replaceChildren(...rows);
  byId("answer").textContent = ranked[0][0];
}

function showAmount(amount) {
  const digits = Math.abs(amount) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  byId("answer").textContent = amount.toLocaleString("en", digits);
}

function setUpPrediction(form, modelUrl) {
  async function predict() {
    const fields = [...form.querySelectorAll("[data-column]")];
    const valueOf = (field) => (field.value === "" ? null : field.type === "number" ? field.valueAsNumber : field.value);
    const table = { columns: fields.map((field) => field.dataset.column), rows: [fields.map(valueOf)] };
    byId("result").hidden = true;
    const reply = await call("POST", `${modelUrl}/predict`, JSON.stringify(table));
    if (reply.probabilities) showVotes(reply.probabilities[0]);
    else showAmount(reply.predictions[0]);
    byId("cautions").textContent = reply.warnings.join(" ");
    byId("cautions").hidden = reply.warnings.length === 0;
    byId("result").hidden = false;
    byId("result").scrollIntoView({ block: "nearest" });
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    reporting(byId("prediction-problem"), predict);
  });
}

const { modelUrl } = document.querySelector("main").dataset;
if (byId("train")) setUpTraining(byId("train"));
if (byId("training")) watchTraining(modelUrl);
if (byId("predict")) setUpPrediction(byId("predict"), modelUrl);

byId("delete")?.addEventListener("click", () => {
  if (!confirm("Delete this model and its copy of the table? This can't be undone.")) return;
  reporting(byId("problem"), () => call("DELETE", modelUrl).then(() => location.assign("./")));
});
byId("sign-out")?.addEventListener("click", () => {
  reporting(byId("problem"), () => call("DELETE", "session").then(() => location.reload()));
});
