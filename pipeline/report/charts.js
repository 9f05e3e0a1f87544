// Bars, curves and intervals.

function renderBar(fraction, label) {
  const filled = html("i", { style: `width:${(100 * fraction || 0).toFixed(2)}%` });
  return box("bar", html("span", {}, filled), html("b", {}, label));
}

// Each row is [name, value]. Without `full`, the largest value fills its bar.
function renderBars(rows, format = figure, full = Math.max(...rows.map((row) => row[1]))) {
  return box(
    "bars",
    rows.map(([name, value]) => [html("span", {}, name), renderBar(value / full, format(value))]),
  );
}

// Round values that cover low to high, and a function from a value to a position between `from` and `to`.
function buildAxis(low, high, from, to) {
  const range = high - low || Math.abs(high) || 1;
  const unit = 10 ** Math.floor(Math.log10(range / 4));
  const step = unit * [1, 2, 5, 10].find((factor) => range / (unit * factor) <= 5);
  const first = Math.floor(low / step);
  const count = Math.max(1, Math.ceil(high / step) - first);
  return {
    ticks: Array.from({ length: count + 1 }, (_, tick) => (first + tick) * step),
    at: (value) => from + ((value / step - first) / count) * (to - from),
  };
}

// One point makes no curve, so it is given as a figure. A few are drawn and listed.
function renderCurve(name, points) {
  const listed = (some) =>
    renderStats(Object.fromEntries(some.map(([step, value]) => [`step ${figure(step)}:`, value])));
  const [step, last] = points.at(-1);
  if (points.length === 1) {
    return box("tile", html("b", {}, figure(last)), note(`Measured once, at step ${figure(step)}.`));
  }
  return [renderChart(name, points), listed(points.length <= 6 ? points : [points[0], points.at(-1)])];
}

function renderChart(name, points) {
  const values = points.map((point) => point[1]);
  const x = buildAxis(0, points.at(-1)[0], 48, 325);
  const y = buildAxis(Math.min(...values), Math.max(...values), 140, 10);
  const dot = ([step, value]) => svg("circle", { cx: x.at(step), cy: y.at(value), r: 3 });
  return svg(
    "svg",
    { class: "chart", viewBox: "0 0 345 165", role: "img", "aria-label": `${name} by step` },
    y.ticks.map((tick) => [
      svg("line", { x1: 48, x2: 325, y1: y.at(tick), y2: y.at(tick) }),
      svg("text", { x: 42, y: y.at(tick) + 3.5, "text-anchor": "end" }, figure(tick)),
    ]),
    x.ticks.map((tick) => svg("text", { x: x.at(tick), y: 158, "text-anchor": "middle" }, figure(tick))),
    svg("polyline", { points: points.map(([step, value]) => `${x.at(step)},${y.at(value)}`).join(" ") }),
    points.length <= 30 && points.map(dot),
  );
}

// A gain with its interval, on a scale that all rows share, beside a line at zero.
function renderInterval(gain, [low, high], scale) {
  return svg(
    "svg",
    { class: "chart interval", viewBox: "0 0 240 20", "aria-hidden": true },
    svg("line", { class: "zero", x1: scale.at(0), x2: scale.at(0), y1: 0, y2: 20 }),
    svg("polyline", { points: `${scale.at(low)},10 ${scale.at(high)},10` }),
    svg("circle", { cx: scale.at(gain), cy: 10, r: 4 }),
  );
}
