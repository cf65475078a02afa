"""What a person sees of stored results: terminal tables, HTML pages, Markdown, a paper's files and W&B runs.

`table.py` lays out a table once. `terminal.py`, `templates/table.html`, `markdown.py` and `paper/latex.py` draw it.
"""
