// A model's page: its progress, and what can be done with the model.

const POLL_MS = 400;
const { modelId } = document.querySelector("main").dataset;
const modelUrl = `models/${modelId}`;

/** Keeps asking after a failed request, because training goes on when the server restarts. */
async function watchTraining(box) {
  try {
    const { status, progress } = await asJson(await call("GET", modelUrl));
    if (status === "queued") showProgress(box, "Waiting for other jobs to finish…");
    else if (status === "training") showProgress(box, "Growing trees", progress);
    else return location.reload();
    showProblem(box, null);
  } catch (error) {
    if (error.status === 404) return location.reload();
    showProblem(box, error);
  }
  setTimeout(watchTraining, POLL_MS, box);
}

if (byId("training")) watchTraining(byId("training"));

if (byId("retrain")) onPick(byId("retrain"));
onSubmit(byId("retrain"), (_, form) => {
  const options = optionsOf(form);
  options.ignore?.push(...JSON.parse(form.dataset.ignored)); // a new list replaces the model's
  return makeModel(form, `${modelUrl}/retrain?wait=0`, options);
});

onSubmit(byId("alias"), async (button) => {
  const url = `aliases/${encodeURIComponent(button?.value || byId("alias-name").value.trim())}`;
  if (button?.value) {
    if (!confirm(`Remove the alias ${button.value}? Programs that call it will fail.`)) return;
    await call("DELETE", url);
  } else {
    const present = await call("GET", url).then(asJson, () => null);
    const loss = present?.threshold == null ? "" : ` They will lose its threshold of ${present.threshold}.`;
    const question = `${present?.alias} names another model. Send its callers to this one from now on?${loss}`;
    // Naming the same model again would only clear the threshold.
    if (present?.model_id !== modelId) {
      if (present && !confirm(question)) return;
      await call("PUT", url, jsonRequest({ model_id: modelId }));
    }
  }
  location.reload();
});

onSubmit(byId("export"), async (button, form) => {
  showProgress(form, "Preparing the file…");
  saveAs(`${modelId}.${button.dataset.suffix}`, await call("GET", `${modelUrl}/export?${button.value}`));
});

onSubmit(byId("tree"), async () => {
  const query = new URLSearchParams({ format: "svg", max_depth: byId("tree-depth").value });
  const drawing = await asMarkup(await call("GET", `${modelUrl}/trees/${byId("tree-number").value}?${query}`));
  byId("drawing").replaceChildren(...drawing.children);
});

onSubmit(byId("delete"), async () => {
  if (!confirm("Delete this model and its copy of the table? This can't be undone.")) return;
  await call("DELETE", modelUrl);
  await goTo("./");
});
