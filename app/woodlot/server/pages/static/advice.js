// The API's refusals and warnings are written for programs. This puts them in the words of the page.

const FIELD_LABELS = JSON.parse(document.querySelector("nav").dataset.fieldLabels); // by option

const OWN_WORDS = {
  no_answer: "The server did not answer. Check that it is running, and try again.",
  not_sent: "The file could not be sent. If it has moved, pick it again. Otherwise check that the server is running.",
  missing_table: "The file is empty. Pick another.",
  body_too_large: "The file is larger than this server accepts. Compress it, or save it as Parquet.",
  model_not_found: "This model has been deleted.",
  role_too_low: "Your key does not allow this. Sign in with an admin's key.",
};

// Users' text stands in quotes. It is matched first, so that it is left as it is.
const QUOTED = /(?<!\w)'.*?'(?!\w)|".*?"/.source;
// An option whose name is an ordinary word is known by the word before it.
const OPTION = /`(\w+)`|\b([a-z]+(?:_[a-z]+)+)\b|(?<=\b(?:[Ss]et|in|Both|and) )([a-z]+)\b(?! row)/.source;
const SENTENCE = new RegExp(`(?:${QUOTED}|.)+?(?:[.?](?= [A-Z]|$)|$)`, "gs");
const FOR_PROGRAMS = /form field|query string|Send null|\b(?:GET|POST|PUT|DELETE) \//;

/** `onOption` is told of each option that the text names. */
function inPageWords(text, onOption = () => {}) {
  const isForPeople = (sentence) => !FOR_PROGRAMS.test(sentence.replace(new RegExp(QUOTED, "g"), ""));
  const kept = text.match(SENTENCE).filter(isForPeople).join("").trim() || text;
  return kept.replace(new RegExp(`${QUOTED}|${OPTION}`, "g"), (match, ...groups) => {
    const option = groups.slice(0, 3).find(Boolean);
    if (!Object.hasOwn(FIELD_LABELS, option)) return match;
    onOption(option);
    return `“${FIELD_LABELS[option]}”`;
  });
}

/** Also unfolds the fields that the refusal speaks of. */
function refusalText(error, form) {
  const unfold = (option) => form.querySelector(`[name="${option}"]`)?.closest("details")?.toggleAttribute("open", true);
  return OWN_WORDS[error.code] ?? inPageWords(error.message, unfold);
}

function rewordAdvice(part) {
  for (const each of part.querySelectorAll(".advice")) each.textContent = inPageWords(each.textContent);
}

rewordAdvice(document);
