"""The HTML that the report and the live displays share. All text passes through `escape`."""

from collections.abc import Sequence
from html import escape

from reduce_svm.events import StageFinished

# Colours are inherited or translucent, to suit light and dark notebooks alike.
_STYLE = """<style>
.rsvm { max-width: 54em; font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
.rsvm p { margin: .4em 0 }
div.rsvm table { width: 100%; margin: .5em 0; border-collapse: collapse; font-size: inherit }
div.rsvm table :is(th, td) { padding: .2em .7em; text-align: right; white-space: nowrap;
  border-bottom: 1px solid #8883; font-variant-numeric: tabular-nums }
div.rsvm table :is(th, td):first-child { text-align: left }
.rsvm tr.running { font-weight: 600 }
</style>"""
_HEADINGS = ("stage", "rows in", "rows out", "support vectors", "seconds")
_ROWS_COLOUR, _TIME_COLOUR = "#2a78d640", "#e8833a50"


def card(*parts: str) -> str:
    return f'{_STYLE}<div class="rsvm">{"".join(parts)}</div>'


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def stage_table(stages: Sequence[StageFinished], last_runs: bool = False) -> str:
    """Each number stands on a bar: counts to one scale, and seconds to another."""
    most_rows = max((max(stage.rows_in, stage.rows_out or 0) for stage in stages), default=0)
    most_seconds = max((stage.seconds for stage in stages), default=0)
    rows = ["<tr>" + "".join(f"<th>{heading}</th>" for heading in _HEADINGS) + "</tr>"]
    for stage in stages:
        counts = (stage.rows_in, stage.rows_out, stage.n_support)
        cells = "".join(_cell(count, ",", most_rows, _ROWS_COLOUR) for count in counts)
        cells += _cell(stage.seconds, ".2f", most_seconds, _TIME_COLOUR)
        style = ' class="running"' if last_runs and stage is stages[-1] else ""
        rows.append(f"<tr{style}><td>{escape(stage.name)}</td>{cells}</tr>")
    return f"<table>{''.join(rows)}</table>"


def _cell(value: float | None, form: str, most: float, colour: str) -> str:
    if value is None:
        return "<td></td>"
    bar = f"linear-gradient(to left, {colour} {value / (most or 1):.1%}, transparent 0)"
    return f'<td style="background: {bar}">{value:{form}}</td>'
