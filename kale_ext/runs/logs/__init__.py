"""What a run's steps print, as lines of plain text, while the run goes on and afterwards.

stream_reader.py   cuts one log file into lines, without secrets and without the redraws of progress bars
attempt_reader.py  puts an attempt's two logs in order
widget_bars.py     gives the text of progress bars that are widgets
run_reader.py      says which attempts count, and gives each of their lines once
stored.py          reads or follows a run by its id, from any process
"""
