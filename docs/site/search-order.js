// Sphinx's own weights, with one rule more: a page of the reference that only mentions a word
// comes after the guides and notebooks that do.
var Scorer = {
  score: ([page, _title, _anchor, _description, score, _file, kind]) =>
    kind === "text" && page.startsWith("reference/") ? score - 100 : score,
  objNameMatch: 11,
  objPartialMatch: 6,
  objPrio: { 0: 15, 1: 5, 2: -5 },
  objPrioDefault: 0,
  title: 15,
  partialTitle: 7,
  term: 5,
  partialTerm: 2,
};
