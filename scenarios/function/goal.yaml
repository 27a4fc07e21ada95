goal: A Python function that tells leap years, with tests.
tasks:
  - id: leap
    skill: code
    do: >-
      Write a function is_leap(year) in leap.py that returns whether the year is a leap year in
      the Gregorian calendar, and its tests in test_leap.py.
checks:
  - file: leap.py
  - file: test_leap.py
  - run: >-
      python -c "import calendar, leap;
      wrong = [y for y in range(1, 2401) if leap.is_leap(y) != calendar.isleap(y)];
      assert not wrong, f'is_leap is wrong for {wrong[-3:]}'"
  - run: python -m pytest -q
