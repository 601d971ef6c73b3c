checks:
  acceptance: [python3 -m unittest]

agents:
  analyst:
    prompt: >
      You are the analyst. Read the code and decide the name, signature and edge cases of what the task asks for.
      Reply with that decision in a few lines: others will implement and document it without talking to each other.
    tools: [read, grep, find, ls]
  writer:
    prompt: You are the writer. Document the change in README.md, with one example, as the analyst specified it.
    tools: [read, write, edit, ls]
    writes: true
    write_paths: ["*.md"]
  tester:
    prompt: You are the tester. Write test_readme.py, which checks that the examples in README.md hold, and run it.
    tools: [read, write, edit, bash, ls]
    writes: true
    write_paths: ["test_*.py"]

pipelines:
  feature:
    stages:
      - {id: analyse, agent: analyst}
      - {id: implement, agent: coder, after: [analyse], spec: Implement it. Leave README.md to the writer.}
      - {id: document, agent: writer, after: [analyse]}
      - {id: integrate, agent: tester, after: [implement, document], artifacts: [test_readme.py]}
