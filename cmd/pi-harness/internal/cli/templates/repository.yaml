# This repository's settings for Pi-Harness. Every key is optional; `pi-harness validate` checks this file.
# It can add pipelines, prompts and checks, and lower limits. Models and the sandbox are the operator's.

# With no check here or on the command line, the repository's usual test command is the check.
# checks:
#   acceptance:
#     - make test
#   protect:                      # files that a result must not change
#     - .github/**

# limits:
#   duration: 30m
