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

addEventListener("change", (event) => switchTo(event.target.value));
addEventListener("hashchange", () => reveal(location.hash.slice(1)));
addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (link) reveal(link.hash.slice(1));
});

let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = [...document.querySelectorAll(".pair:not([open]), .more:not([open])")];
  for (const fold of openedForPrint) fold.open = true;
});
addEventListener("afterprint", () => {
  for (const fold of openedForPrint) fold.open = false;
});

reveal(location.hash.slice(1));
