// The training form: it reads a file's sheets and columns, offers them, and starts the training.

const HEAD_BYTES = 1 << 20;
const MOST_TYPED_COLUMNS = 500; // more menus than this would make the page slow
const PRESS_MS = 400; // a button is held down for less than this

/** A big text file is asked about by its first lines, so that it is uploaded whole only once. */
async function columnsOf(file, options) {
  const ask = async (part) => asJson(await call("POST", "columns", { body: formBody(part, options) }));
  async function askHead() {
    const head = new Uint8Array(await file.slice(0, HEAD_BYTES).arrayBuffer());
    return ask(new Blob([head.subarray(0, head.lastIndexOf("\n".charCodeAt(0)) + 1)]));
  }
  return file.size > HEAD_BYTES && /\.(csv|tsv|txt)$/i.test(file.name) ? askHead().catch(() => ask(file)) : ask(file);
}

/** Keeps the options that the page came with. */
function offer(select, choices, chosen) {
  const options = document.createDocumentFragment();
  options.append(...select.querySelectorAll("[data-fixed]"));
  for (const [value, text] of choices) options.append(new Option(text, value));
  select.replaceChildren(options);
  select.value = chosen ?? "";
  select.selectedIndex = Math.max(select.selectedIndex, 0);
}

function offerColumns(form, columns, chosen) {
  const choices = columns.map(({ name, type }) => [name, type ? `${name} (${type})` : name]);
  for (const select of form.querySelectorAll("[data-columns]")) {
    offer(select, choices, chosen[select.name]);
    select.disabled = columns.length === 0;
  }
  form.elements.target.options[0].text = columns.length ? "Choose a column" : "Pick a file first";

  const ignored = new Set(chosen.ignore);
  const rows = document.createDocumentFragment();
  for (const { name, type, note } of columns) {
    const row = byId("column-row").content.cloneNode(true);
    Object.assign(row.querySelector("input"), { value: name, checked: ignored.has(name) });
    row.querySelector("span").textContent = name;
    row.querySelector("small").textContent = note ? inPageWords(note) : "";
    const types = row.querySelector("select");
    types.options[0].text = type ?? "not used";
    types.ariaLabel = `Type of ${name}`;
    types.dataset.column = name;
    types.value = Object.hasOwn(chosen.column_types ?? {}, name) ? chosen.column_types[name] : "";
    if (columns.length > MOST_TYPED_COLUMNS) types.remove();
    rows.append(row);
  }
  byId("column-list").replaceChildren(rows);
  byId("columns").hidden = columns.length === 0;
  protectTarget(form);
}

/** The column to predict can't be left out. */
function protectTarget(form) {
  for (const box of form.querySelectorAll("[name=ignore]")) {
    box.disabled = box.value === form.elements.target.value;
    box.checked &&= !box.disabled;
  }
}

function setUpTraining(form) {
  let latest = null; // the reading whose columns are on offer, or will be; null if they are out of date

  function offerSheets(sheets) {
    const choices = sheets.length > 1 ? sheets.map((name) => [name, name]) : [];
    offer(form.elements.sheet, choices);
    byId("sheets").hidden = choices.length === 0;
  }

  async function askAndOffer(chosen, isWanted) {
    const file = await pickedFile(form);
    const { sheet } = chosen ?? optionsOf(form);
    showProgress(form, "Reading the columns…");
    try {
      const reply = await columnsOf(file, { ...optionsOf(form.querySelector(".reading")), ...(sheet && { sheet }) });
      if (!isWanted()) return;
      offerSheets(reply.sheets);
      offerColumns(form, reply.columns, chosen ?? optionsOf(form));
    } catch (error) {
      if (!isWanted()) return;
      // A refusal names no sheets, but another one can still be asked for by its place.
      if (!sheet && /\.(xls.?|ods)$/i.test(file.name)) offerSheets([..."123456789"]);
      latest = null;
      throw error;
    }
  }

  function readColumns(chosen = null) {
    const reading = askAndOffer(chosen, () => latest === reading);
    return (latest = reading);
  }

  async function refresh(chosen = null) {
    if (form.ariaBusy === "true" || !byId("file").files.length) return;
    showProblem(form, null);
    await readColumns(chosen).catch((error) => showProblem(form, error));
    if (form.ariaBusy !== "true") form.querySelector(".progress").hidden = true;
  }

  onPick(form, (isAnother) => {
    if (isAnother) {
      offerSheets([]);
      offerColumns(form, [], {});
    }
    latest = null;
    refresh();
  });

  form.elements.target.addEventListener("change", () => protectTarget(form));

  // A field changes as the pointer goes down on the button. Until it is up again, the button must not move.
  for (const part of [byId("sheets"), form.querySelector(".reading")]) {
    part.addEventListener("change", () => {
      latest = null;
      setTimeout(() => latest ?? refresh(), PRESS_MS);
    });
  }

  // After Back or a reload, the browser puts the file back, but not what was made from it.
  addEventListener("pageshow", (event) => {
    setTimeout(() => refresh(event.persisted ? null : history.state));
  });

  onSubmit(form, async () => {
    await (latest ?? readColumns());
    latest = null; // a refused file may be corrected before the next try
    const options = optionsOf(form);
    if (options.task === "unsupervised") delete options.target;
    else if (!options.target) throw new Error("Choose the column to predict.");
    history.replaceState(options, "");
    await makeModel(form, "models?wait=0", options);
  });
}

setUpTraining(byId("train"));
onSubmit(byId("import"), (_, form) => makeModel(form, "models/import", {}));
