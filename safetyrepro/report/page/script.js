"use strict";

const scopes = [...document.querySelectorAll(".scope")];

function showScope(name) {
  for (const scope of scopes) scope.hidden = scope.dataset.scope !== name;
  for (const radio of document.querySelectorAll(".switch input")) radio.checked = radio.value === name;
}

// A link may lead into a fold, or into an envelope that is not on show.
function reveal(id) {
  const target = document.getElementById(id);
  if (!target) return;
  const scope = target.closest(".scope");
  if (scope) showScope(scope.dataset.scope);
  if (target.matches("details")) target.open = true;
  target.scrollIntoView();
}

// Envelopes differ in length, so the switch keeps the reader at the same benchmark.
function switchTo(name) {
  const sections = () => [...document.querySelectorAll(".scope:not([hidden]) > section")];
  const here = sections().findLast((section) => section.getBoundingClientRect().top < 100);
  const top = here?.getBoundingClientRect().top;
  showScope(name);
  const twin = here && sections().find((section) => section.id.endsWith(here.id.slice(-12)));
  if (twin) scrollBy(0, twin.getBoundingClientRect().top - top);
}

document.querySelector(".switch")?.addEventListener("change", (event) => switchTo(event.target.value));
addEventListener("hashchange", () => reveal(location.hash.slice(1)));
addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (link) reveal(link.hash.slice(1));
});

// Text from the results goes into the page through this alone, and so is never read as markup.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// The list of replies. report/reply_list.py describes its data.
function listReplies(fold) {
  const { facets, cells, texts, rows, outcomes } = JSON.parse(fold.querySelector("script").textContent);
  const [list, status, more, search] = ["ol", "[role=status]", "button", "input"].map((x) => fold.querySelector(x));
  const records = rows.map(([cell, ...places]) => {
    const [outcome, category, item, prompt, reply, remarks] = places.map((place) => texts[place]);
    return { levels: [outcome, ...cells[cell], category], item, prompt, reply, remarks };
  });
  const names = ["outcome", ...facets, "category"];
  const filters = names.flatMap((name, place) => {
    const found = new Set(records.map((record) => record.levels[place]));
    const inOrder = (a, b) => a.localeCompare(b, "en", { numeric: true });
    const values = place ? [...found].filter(Boolean).sort(inOrder) : outcomes.filter((x) => found.has(x));
    if (values.length < 2) return [];
    const select = element("select", "", ...["all", ...values].map((value) => new Option(value)));
    select.ariaLabel = name;
    search.parentElement.before(element("label", "", name, " ", select));
    return [(record) => !select.selectedIndex || record.levels[place] === values[select.selectedIndex - 1]];
  });

  function entry({ levels: [outcome, benchmark, model, ...rest], item, prompt, reply, remarks }) {
    const category = rest.pop();
    const setting = rest.map((level, place) => `${facets[place + 2]}=${level}`);
    const where = [benchmark, item, category, ...setting].filter(Boolean).join(" · ");
    const shown = [["Prompt", prompt], ["Reply", reply]].filter(([, text]) => text);
    return element("li", "",
      element("div", "", element("strong", "", `${model}: ${outcome}`), " ", element("span", "detail", where)),
      element("div", "columns", ...shown.map(([name, text]) => element("div", "", element("div", "label", name), element("pre", "", text)))),
      element("div", "detail", remarks));
  }

  let found = [];
  function showMore() {
    list.append(...found.slice(list.children.length, list.children.length + 25).map(entry));
    const number = (n) => n.toLocaleString("en");
    status.textContent = `${number(found.length)} of ${number(records.length)} records match.`;
    more.hidden = list.children.length === found.length;
  }
  function filter() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const has = (record, word) => [record.item, record.prompt, record.reply].some((x) => x.toLowerCase().includes(word));
    found = records.filter((record) => filters.every((passes) => passes(record)) && words.every((word) => has(record, word)));
    list.replaceChildren();
    showMore();
  }
  fold.addEventListener("input", filter);
  more.addEventListener("click", showMore);
  filter();
}

const replies = document.querySelector("#replies details");
replies?.addEventListener("toggle", () => listReplies(replies), { once: true });

let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = [...document.querySelectorAll(".pair:not([open]), .more:not([open])")];
  for (const fold of openedForPrint) fold.open = true;
});
addEventListener("afterprint", () => {
  for (const fold of openedForPrint) fold.open = false;
});

reveal(location.hash.slice(1));
