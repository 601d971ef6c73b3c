checks:
  acceptance: [python3 -m unittest]

pipelines:
  refactor:
    stages:
      # `after: []` starts a stage at once, on its own copy of the files.
      - id: greetings
        agent: coder
        after: []
        spec: Do this in greetings.py only.
        targets: [greetings.py]
        acceptance: ["! grep -q ' % ' greetings.py"]
      - id: prices
        agent: coder
        after: []
        spec: Do this in prices.py only.
        targets: [prices.py]
        acceptance: ["! grep -q ' % ' prices.py"]
      - agent: reviewer
        after: [greetings, prices]
