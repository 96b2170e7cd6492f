// Predictions for a typed row and for a file. The server writes the answers, and this puts them in place.

/** A box that is emptied when its form changes, and that drops replies to what the form said before. */
function resultBox(form, box) {
  let version = 0;
  function clear() {
    version += 1;
    box.replaceChildren();
  }
  for (const change of ["input", "change", "cancel"]) form.addEventListener(change, clear);

  return async function show(...requests) {
    clear();
    const asked = version;
    for (const request of requests) {
      const part = await asMarkup(await request());
      if (asked !== version) return;
      rewordAdvice(part);
      box.append(...part.children);
      box.firstElementChild.scrollIntoView({ block: "nearest" });
    }
  };
}

function setUpPredictions(rowForm, fileForm) {
  const fields = [...rowForm.querySelectorAll(".fields :is(input, select)")];
  const showAnswer = resultBox(rowForm, byId("result"));
  const showRows = resultBox(fileForm, byId("rows"));

  onSubmit(rowForm, () => {
    const typed = jsonRequest({ values: fields.map((field) => field.value) });
    const ask = (part) => () => call("POST", `pages/${modelId}/${part}`, typed);
    return showAnswer(ask("answer"), ask("reasons")); // the reasons may take far longer
  });

  onPick(fileForm);
  onSubmit(fileForm, async (button) => {
    const send = (part) => upload(fileForm, `pages/${modelId}/${part}`, optionsOf(fileForm));
    if (button?.id !== "download") return showRows(() => send("preview"));
    const name = byId("new-rows").files[0].name.replace(/\.[^.]*$/, "");
    saveAs(`${name}-predictions.csv`, await send("predictions.csv"));
  });

  byId("rows").addEventListener("click", ({ target }) => {
    if (!target.dataset.values) return;
    JSON.parse(target.dataset.values).forEach((value, at) => (fields[at].value = value));
    rowForm.requestSubmit();
  });
}

if (byId("predict")) setUpPredictions(byId("predict"), byId("predict-file"));
