# Scripts here run in the sandbox with the call's network and variables. They get the call's arguments as JSON
# on standard input, and its id as PI_HARNESS_IDEMPOTENCY_KEY.
tool: %q

# Cover only some calls: by the one command that bash runs, whose words the scripts get as "$@", or by CEL.
# command: deploy *
# when: args.environment == "staging"

guarantee:
  # CEL over exit_code, stdout, stderr and files_changed, checked after every call.
  expression: exit_code == 0
  # Looks at the real effect. Exit 0: it is there. Exit 1: it is not. Anything else: cannot tell.
  # probe: curl -fsS "https://deploy.example.com/runs/$PI_HARNESS_IDEMPOTENCY_KEY"

# Checked before the call and before its recovery. If one fails, a person decides.
# preconditions:
#   env: [DEPLOY_TARGET]
#   files: [dist/app.tar]
#   tree: unchanged

# True only if running the call twice, even at once, does no harm.
repeatable: false

# Undoes an interrupted call, so that it can run again. It must be safe to run any number of times.
# rollback: curl -fsS -X DELETE "https://deploy.example.com/runs/$PI_HARNESS_IDEMPOTENCY_KEY"
