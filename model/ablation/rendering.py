"""Renders an ablation's result as Markdown tables and as a plot."""

from html import escape
from typing import Any

from .significance import format_gain

_LEGEND = {
    "forced": "HasAns when the reader may not abstain",
    "covered": "questions with a direct link in the graph to their paragraph or to a choice",
}
# In pixels.
_CHARACTER_WIDTH = 8
_AXIS_WIDTH = 320
_FIRST_ROW_Y = 56
_ROW_HEIGHT = 28


def render_markdown(result: dict[str, Any]) -> str:
    slice_names = list(result["questions"])
    rows = result["variants"]
    score_rows = [
        [f"`{row['variant']}`", *(_format_mean(row["slices"][slice_name]) for slice_name in slice_names)]
        for row in rows
    ]
    if (abstain_score := result["always_abstain"]) is not None:
        abstain_cells = {
            "all": f"{abstain_score:.1f}",
            "AvNA": f"{abstain_score:.1f}",
            "HasAns": "0.0",
            "NoAns": "100.0",
        }
        score_rows.append(["always abstain", *(abstain_cells.get(slice_name, "") for slice_name in slice_names)])
    score_rows.append(["questions", *(f"{result['questions'][slice_name]:,}" for slice_name in slice_names)])
    seed_counts = sorted({len(row["runs"]) for row in rows})
    split_name = "Training" if result["training_score"] else "Dev"
    if seed_counts == [1]:
        aggregation = "one run each."
    else:
        aggregation = f"mean ± standard deviation over {' or '.join(map(str, seed_counts))} seeds."
    sections = [
        "# Did the graph help?",
        result["verdict"],
        f"{split_name} {result['metric']} with {result['encoder']}: {aggregation}",
        _format_table(["variant", *slice_names], score_rows),
        "\n".join(f"- {slice_name}: {_LEGEND[slice_name]}" for slice_name in slice_names if slice_name in _LEGEND),
    ]
    if result.get("language_model"):
        sections.append("`text` has no facts, `shuffled` has another question's, and `full` has its own.")
    for variant in ("full", "parse"):
        if gain_rows := [
            [f"`{name}`", *(format_gain(slice_gains[slice_name]) for slice_name in slice_names)]
            for name, slice_gains in result[f"{variant}_over"].items()
        ]:
            sections.append(f"The gains of `{variant}`, with 95% intervals over seeds and paragraphs:")
            sections.append(_format_table([f"`{variant}` over", *slice_names], gain_rows))
    return "\n\n".join(filter(None, sections)) + "\n"


def render_plot(result: dict[str, Any], slice_name: str = "all") -> str:
    """Return an SVG of each variant's gain over the baseline on one slice, with its interval."""
    rows = [{"variant": row["variant"], **row["slices"][slice_name]} for row in result["variants"]]
    interval_ends = [0, *(end for row in rows for end in row["interval"])]
    min_gain = min(interval_ends)
    gain_range = max(max(interval_ends) - min(interval_ends), 1)
    left_margin = 30 + _CHARACTER_WIDTH * max(len(row["variant"]) for row in rows)
    height = _FIRST_ROW_Y + _ROW_HEIGHT * len(rows)

    def format_x(gain: float) -> str:
        return f"{left_margin + _AXIS_WIDTH * (gain - min_gain) / gain_range:.1f}"

    title = f"{result['metric']} ({slice_name}) and its gain over {result['baseline']}, with 95% intervals"
    elements = [
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="22" font-weight="bold">{escape(title)}</text>',
        f'<path d="M{format_x(0)} 36V{height - 10}" stroke="#999" stroke-dasharray="3"/>',
    ]
    for index, row in enumerate(rows):
        y = _FIRST_ROW_Y + _ROW_HEIGHT * index
        colour = "#1f6fb2" if row["variant"].startswith(("full", "kge")) else "#777"
        start_x, end_x = map(format_x, row["interval"])
        elements += [
            f'<text x="10" y="{y + 4}">{escape(row["variant"])}</text>',
            f'<path d="M{start_x} {y}H{end_x}" stroke="{colour}" stroke-width="3"/>',
            f'<circle cx="{format_x(row["gain"])}" cy="{y}" r="5" fill="{colour}"/>',
            f'<text x="{left_margin + _AXIS_WIDTH + 20}" y="{y + 4}">{row["mean"]:.1f} ({row["gain"]:+.1f})</text>',
        ]
    attributes = f'width="{left_margin + _AXIS_WIDTH + 120}" height="{height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {attributes}>', *elements, "</svg>\n"])


def _format_mean(metrics: dict[str, Any]) -> str:
    return f"{metrics['mean']:.1f}" + ("" if metrics["spread"] is None else f" ± {metrics['spread']:.1f}")


def _format_table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows])
