"""From inputs to the table.

`analysis` runs the steps in order: `inputs` lists the recordings; `encoding` reads each once, in one of the
`workers`, into a `spool`; `baseline` finds each face's neutral; `scoring` and `smoothing` give its readings;
and `rows` lays them out for `outputs`. `live` does the same for one frame at a time.
"""
