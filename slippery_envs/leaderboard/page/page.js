"use strict";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 }).format;
const exact = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 }).format;
const AXIS = { stroke: "#5b636b", grid: { stroke: "#e9ecee", width: 1 }, ticks: { show: false } };
const SIDE_AXIS = { ...AXIS, size: 52, labelSize: 18 };

function sortBy(table, heading) {
  const startsAscending = heading.cellIndex < 2; // ranks and names; scores start with the highest
  const sign = (heading.ariaSort ? heading.ariaSort === "descending" : startsAscending) ? 1 : -1;
  const isText = heading.classList.contains("text");
  const key = (row) => row.cells[heading.cellIndex].dataset.key;
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [key(first), key(second)];
    // A cell without a value goes last in either direction.
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return sign * (isText ? a.localeCompare(b) : a - b);
  });
  table.tBodies[0].append(...rows);
  for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
}

function plot(holder, height, options, columns) {
  const stepAxis = { ...AXIS, label: "Steps", size: 26, labelSize: 20, values: (_, steps) => steps.map(compact) };
  const settings = {
    width: holder.clientWidth,
    height,
    padding: [8, 20, options.showSteps ? 0 : 8, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, sync: { key: holder.closest("section").dataset.tab } },
    ...options,
    scales: { x: { time: false }, ...options.scales },
    axes: [options.showSteps ? stepAxis : { ...stepAxis, label: null, size: 0, values: () => [] }, { ...SIDE_AXIS, ...options.side }],
  };
  return new uPlot(settings, columns, holder);
}

function plotCurves(holder, data, toggles) {
  const shown = data.entries.filter((_, index) => toggles[index].control.checked);
  const [series, bands, columns] = [[{}], [], [data.steps]];
  for (const entry of shown) {
    if (shown.length <= data.mostBands) {
      bands.push({ series: [series.length, series.length + 1], fill: `${entry.colour}30` });
      series.push(...[0, 1].map(() => ({ stroke: "transparent", points: { show: false } })));
      columns.push(entry.q75, entry.q25);
    }
    series.push({ stroke: entry.colour, width: 1.6, dash: entry.dashes.map((length) => 2 * length * devicePixelRatio), points: { show: false } });
    columns.push(entry.iqm);
  }
  const readOut = ({ cursor }) =>
    data.entries.forEach((entry, index) => {
      const value = shown.includes(entry) ? entry.iqm[cursor.idx] : null;
      toggles[index].querySelector("output").textContent = value == null ? "" : exact(value);
    });
  const options = { series, bands, side: { label: data.quantity, values: (_, splits) => splits.map(exact) }, showSteps: !data.frictions, hooks: { setCursor: [readOut] } };
  return plot(holder, Math.min(380, Math.max(240, holder.clientWidth / 2)), options, columns);
}

function plotFriction(holder, data) {
  // A window ends at or just after a boundary, so its middle tells its task.
  const middles = data.steps.map((step, index) => (step + (data.steps[index - 1] ?? 0)) / 2);
  const frictions = middles.map((step) => data.frictions[Math.floor(step / data.stepsPerTask)]);
  const [least, most] = [Math.min(...data.frictions), Math.max(...data.frictions)];
  const options = {
    series: [{}, { stroke: "#555555", paths: uPlot.paths.stepped({ align: -1 }), points: { show: false } }],
    scales: { y: { distr: 3, range: () => [least / 1.5, most * 1.5] } },
    side: { label: "Friction", splits: () => [least, most], filter: (_, splits) => splits, values: (_, splits) => splits.map(exact) },
    showSteps: true,
  };
  return plot(holder, 120, options, [data.steps, frictions]);
}

function activate(section) {
  const table = section.querySelector(".ranking");
  if (!table) return;
  for (const heading of table.tHead.rows[0].cells) heading.onclick = () => sortBy(table, heading);
  for (const button of table.querySelectorAll("[data-entry]")) {
    button.onclick = () => {
      const about = section.querySelectorAll(".about")[button.dataset.entry];
      about.open = true;
      about.scrollIntoView();
    };
  }

  const data = JSON.parse(section.querySelector("script").textContent);
  const [holder, toggles] = [section.querySelector(".chart"), section.querySelectorAll(".toggles label")];
  let plots = [];
  const draw = () => {
    plots.forEach((old) => old.destroy());
    plots = [plotCurves(holder, data, toggles), ...(data.frictions ? [plotFriction(holder, data)] : [])];
  };
  section.querySelector(".toggles").onchange = draw;
  // This also draws a tab's chart when the tab is first shown, since a hidden one has no width.
  new ResizeObserver(() => {
    if (holder.clientWidth && holder.clientWidth !== plots[0]?.width) requestAnimationFrame(draw);
  }).observe(holder);
}

function showTab() {
  const sections = [...document.querySelectorAll("section")];
  const current = sections.find((section) => section.dataset.tab === location.hash) ?? sections[0];
  for (const section of sections) section.hidden = section !== current;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === current.dataset.tab;
}

showTab();
addEventListener("hashchange", showTab);
document.querySelectorAll("section").forEach(activate);
