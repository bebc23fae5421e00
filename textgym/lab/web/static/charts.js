// Plotly charts in the page's colours. They show numbers only, never users' text.

import { el } from "./dom.js";

let loading;
const loaded = () => (loading ??= new Promise((onload) => document.head.append(el("script", { src: "plotly.js", onload }))));
const redraws = new Map();
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const redrawAll = () => redraws.forEach((redraw) => redraw());
matchMedia("(prefers-color-scheme: dark)").onchange = redrawAll;
addEventListener("resize", redrawAll);

// A series has a name, x, y, a tone (one of the style sheet's colours), and any keys of a Plotly trace.
export async function draw(element, xTitle, yTitle, series) {
  await loaded();
  const redraw = () => element.clientWidth && Plotly.react(element, series.map(trace), layout(element, xTitle, yTitle), { displayModeBar: false });
  redraws.set(element, redraw);
  return redraw();
}

function trace({ tone, line, marker, ...keys }) {
  const color = colour(tone);
  return { mode: "lines", hovertemplate: "%{x:.3~f}, %{y:.3f}<extra></extra>", line: { color, width: 2.5, ...line }, marker: { color, ...marker }, ...keys };
}

function layout(element, xTitle, yTitle) {
  const axis = (text) => ({ title: { text, standoff: 6, font: { size: 12 } }, gridcolor: colour("line"), zeroline: false, fixedrange: true, nticks: 6 });
  return {
    width: element.clientWidth,
    height: element.clientHeight,
    margin: { l: 50, r: 6, t: 24, b: 38 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: colour("muted"), size: 12, family: getComputedStyle(element).fontFamily },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    showlegend: true,
    xaxis: axis(xTitle),
    yaxis: axis(yTitle),
  };
}

export const KL_TITLE = "KL from the prior, nats";

export function frontierSeries({ frontier, before }) {
  const [x, y] = [[0, ...frontier.map(([, kl]) => kl)], [before.reward, ...frontier.map(([, , reward]) => reward)]];
  return { name: "Best possible", tone: "accent", x, y };
}
