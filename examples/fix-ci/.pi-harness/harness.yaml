checks:
  acceptance: [python3 -m unittest]
  # The tests judge the fix, so no agent may change them.
  protect: ["test_*.py"]

pipelines:
  fix-ci:
    stages:
      - agent: coder
        spec: Run the tests, find the cause of each failure, and fix the cause rather than the symptom.
      - agent: reviewer
