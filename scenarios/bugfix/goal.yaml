goal: Fix the bug in stats.py so that the tests pass.
inputs: [stats.py, test_stats.py]
checks:
  - file: stats.py
  - run: python -m pytest -q
