// Calls to the server. A page's scripts are joined into one module, so later files use these names without imports.

/** `status` is 0 if the server did not answer. */
class Refusal extends Error {
  constructor(status, problem) {
    super(problem?.detail ?? `The server answered ${status}. Try again shortly.`);
    this.status = status;
    this.code = problem?.code;
  }
}

/** Resolves to the reply's body as a Blob. fetch() can't report an upload's progress. */
function call(method, url, { body = null, headers = {}, onUpload = null } = {}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, url);
    request.responseType = "blob";
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    if (onUpload) request.upload.onprogress = (event) => onUpload(event.loaded / event.total);
    request.onerror = () => reject(new Refusal(0, { code: body instanceof FormData ? "not_sent" : "no_answer" }));
    request.onload = async () => {
      if (request.status === 401) location.reload(); // brings up the sign-in form
      else if (request.status < 400) resolve(request.response);
      else reject(new Refusal(request.status, await asJson(request.response).catch(() => null)));
    };
    request.send(body);
  });
}

const asJson = async (blob) => JSON.parse(await blob.text());
const jsonRequest = (content) => ({ body: JSON.stringify(content), headers: { "Content-Type": "application/json" } });

/** Only for the server's own templates and drawings, in which users' text is escaped. */
const asMarkup = async (blob) => new DOMParser().parseFromString(await blob.text(), "text/html").body;

function formBody(file, options) {
  const body = new FormData();
  for (const [name, value] of Object.entries(options)) {
    body.append(name, typeof value === "string" ? value : JSON.stringify(value));
  }
  body.append("file", file);
  return body;
}

function saveAs(name, blob) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(URL.revokeObjectURL, 60_000, link.href);
}
