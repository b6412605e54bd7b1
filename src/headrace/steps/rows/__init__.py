"""Tables, row by row: CSV as spreadsheets save it, and JSON Lines.

`table` and `json_lines` read lines of text in flat memory, for the `rows` step, and for `stream`,
which `push` reads files with.
"""

from headrace.steps.rows.step import Rows

__all__ = ["Rows"]
