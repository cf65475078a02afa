"""One package for each kind of explanation. They share these files, of which `Kind` describes those that are looked up:

- `__init__.py`: registers the kind, and holds its `evaluator.*` settings.
- `explanation.py`: what its methods return.
- `metrics.py`: its metrics, one function each.
- `scorer.py`: what decides its scores, and the work that all methods share.
- `explained.py`: what its metric functions are given.
- `page.py`: what one cell's page shows. `report.py`: what a report of many cells adds.

The other files hold the mathematics of one group of metrics each.
"""
