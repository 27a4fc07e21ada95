# Run `python make_checkout.py` first. If flask/ has a .venv of its own, `setup` can be left out.
goal: >-
  With SECRET_KEY_FALLBACKS set, sessions get lost when the keys are rotated:
  test_session_secret_key_fallbacks fails. Find the cause, fix it, and add a line to CHANGES.rst.
repo: flask
setup:
  - pip install -r requirements/tests.txt click==8.1.7 werkzeug==3.1.3 -e .
protect: [tests/]
checks:
  - run: pytest -q
