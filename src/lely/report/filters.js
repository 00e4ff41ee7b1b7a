// Search, filters and expand-all. It only hides and unfolds what is already on the page.
const byId = (id) => document.getElementById(id);
const steps = [...document.querySelectorAll(".step")].map((card) => ({
  card,
  more: card.querySelector(".more"),
  limit: Number(card.dataset.first),
  rows: [...card.querySelectorAll(".row")].map((element) => ({ element })),
}));
const filters = ["search", "step", "action", "risk"].map(byId);

function matches(row, words, action, risk) {
  const { dataset } = row.element;
  if (action && dataset.action !== action) return false;
  if (risk && !dataset.risk.split(" ").includes(risk)) return false;
  if (words.length) row.text ??= row.element.textContent.toLowerCase();
  return words.every((word) => row.text.includes(word));
}

function update() {
  const [search, chosenStep, action, risk] = filters.map((filter) => filter.value);
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const filtering = Boolean(words.length || chosenStep || action || risk);
  let total = 0;
  steps.forEach((step, number) => {
    const chosen = !chosenStep || Number(chosenStep) === number;
    let found = 0;
    for (const row of step.rows) {
      const hidden = !(chosen && matches(row, words, action, risk) && ++found <= step.limit);
      if (row.element.hidden !== hidden) row.element.hidden = hidden;
    }
    step.card.hidden = filtering && !found;
    step.card.open ||= filtering;
    step.more.hidden = found <= step.limit;
    step.more.textContent = `Show all ${found.toLocaleString("en")}`;
    total += found;
  });
  byId("matches").textContent = filtering ? `${total.toLocaleString("en")} found` : "";
}

// A link from an alert may lead to a row that a filter, the limit or a fold hides.
function reveal(id) {
  const target = byId(id);
  if (!target) return;
  for (const filter of filters) filter.value = "";
  update();
  target.hidden = false;
  target.open = target.closest(".step").open = true;
  target.scrollIntoView({ block: "center" });
}

for (const filter of filters) filter.addEventListener("input", update);
for (const step of steps) {
  step.more.addEventListener("click", () => {
    step.limit = Infinity;
    update();
  });
}
byId("expand").addEventListener("click", ({ target: button }) => {
  const open = button.textContent === "Expand all";
  for (const fold of document.querySelectorAll(open ? "details" : ".step details")) fold.open = open;
  button.textContent = open ? "Collapse all" : "Expand all";
});
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#step-"]');
  if (!link) return;
  event.preventDefault();
  reveal(link.getAttribute("href").slice(1));
});
byId("toolbar").hidden = false;
update();
