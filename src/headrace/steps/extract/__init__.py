"""Text, titles, authors and dates from files of any common format.

`step` is the way in. `formats` tells a file's type and hands it to that family's module, whose
`read` turns a `File` into a `Reading`. `parts` does the same for the files found inside.
"""

from headrace.steps.extract.step import Extract

__all__ = ["Extract"]
