// Shows the numbers that explorer_numbers.py computed for the present position of the controls.
"use strict";

const element = (id) => document.getElementById(id);
const numbers = JSON.parse(element("numbers").textContent);
const SLIDERS = ["m", "lam", "noise"];
const NAMES = { full_bayes: "full Bayes", empirical_bayes: "empirical Bayes", profile: "profile" };
const documents = {};
let sampleNumber = 0;

function fill(plot, name, data) {
  documents[plot].get_model_by_name(name).data = data;
}

function percent(share) {
  return `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
}

function byRule(value) {
  const parts = Object.entries(NAMES).map(([rule, name]) => `${name} ${value(rule)}`);
  return parts.join(", ");
}

function showRows(sample, m, noise) {
  const threshold = numbers.thresholds[sample.truth];
  const x = sample.x.slice(0, m);
  const flipped = x.map((_, row) => sample.luck[row] < noise);
  fill("rows", "points", {
    x,
    y: x.map((value, row) => Number(value > threshold !== flipped[row])),
    marker: flipped.map((isFlipped) => (isFlipped ? "x" : "circle")),
    size: flipped.map((isFlipped) => (isFlipped ? 12 : 6)),
  });
  fill("rows", "truth", { x: [threshold] });
  const count = flipped.filter(Boolean).length;
  element("rows-note").textContent =
    `${count} of ${m} labels ${count === 1 ? "is" : "are"} flipped, and marked ×.`;
  element("status").textContent =
    `Sample ${sampleNumber + 1} of ${numbers.samples.length}: ${count} of ${m} flipped`;
}

function showPosteriors(sample, fit) {
  const { full_bayes, empirical_bayes, profile } = fit;
  fill("posterior", "curves", { x: numbers.thresholds, full_bayes, empirical_bayes, profile });
  fill("posterior", "truth", { x: [numbers.thresholds[sample.truth]] });
  element("posterior-note").textContent =
    `Probability given to the true threshold: ${byRule((rule) => percent(fit[rule][sample.truth]))}.`;
}

function showEta(fit, lam, noise) {
  fill("eta", "density", { x: numbers.etas, y: fit.density });
  fill("eta", "estimate", { x: [fit.estimate], y: [Math.max(...fit.density)] });
  fill("eta", "truth", { x: [noise] });
  let note = `Empirical Bayes keeps only the peak, η\u00a0=\u00a0${fit.estimate.toFixed(2)}.`;
  if (lam !== 1) note += " Away from λ = 1, η is a temperature and need not match the truth.";
  element("eta-note").textContent = note;
}

function showCoverage({ mean, margin }, place) {
  fill("coverage", "curves", { x: numbers.m, ...mean });
  fill("coverage", "size", { x: [numbers.m[place]] });
  const eachPoint = (value) =>
    Object.keys(NAMES).flatMap((rule) => numbers.m.map((_, i) => value(rule, i)));
  fill("coverage", "errors", {
    x: eachPoint((rule, i) => numbers.m[i]),
    low: eachPoint((rule, i) => mean[rule][i] - margin[rule][i]),
    high: eachPoint((rule, i) => mean[rule][i] + margin[rule][i]),
    color: eachPoint((rule) => getComputedStyle(element("key")).getPropertyValue(`--${rule}`)),
  });

  const points = (share) => (100 * share).toFixed(1);
  const figures = byRule((rule) => `${points(mean[rule][place])} ± ${points(margin[rule][place])}%`);
  // A rule is overconfident if it falls short by more than the simulation's error.
  const short = Object.keys(NAMES)
    .filter((rule) => mean[rule][place] + margin[rule][place] < numbers.level)
    .map((rule) => NAMES[rule]);
  const subject = short.length ? new Intl.ListFormat("en-GB").format(short) : "no rule";
  element("coverage-note").textContent =
    `On ${numbers.m[place]} rows: ${figures}. ` +
    `Here ${subject} ${short.length > 1 ? "are" : "is"} overconfident.`;
}

function update() {
  const places = SLIDERS.map((id) => element(id).valueAsNumber);
  const values = SLIDERS.map((id, i) => numbers[id][places[i]]);
  SLIDERS.forEach((id, i) => {
    document.querySelector(`output[for="${id}"]`).textContent = values[i];
    element(id).setAttribute("aria-valuetext", values[i]);
  });
  const [m, lam, noise] = values;
  const sample = numbers.samples[sampleNumber];
  const fit = numbers.fits[[sampleNumber, ...places].join("-")];
  showRows(sample, m, noise);
  showPosteriors(sample, fit);
  showEta(fit, lam, noise);
  showCoverage(numbers.coverage[places[1]], places[0]);
}

async function start() {
  for (const item of JSON.parse(element("plots").textContent)) {
    const views = await Bokeh.embed.embed_item(item);
    documents[item.target_id] = views.roots[0].model.document;
  }
  for (const id of SLIDERS) {
    element(id).max = numbers[id].length - 1;
    element(id).addEventListener("input", update);
  }
  element("another").addEventListener("click", () => {
    sampleNumber = (sampleNumber + 1) % numbers.samples.length;
    update();
  });
  update();
}

start();
