tool: bash
command: git push *
# A dry run has no effect to look for, and the probe must stay a dry run.
when: '!commands[0].matches(" (-[a-z0-9]*n[a-z0-9]*( |$)|--dr|--no-dr|--no-po)")'

guarantee:
  expression: exit_code == 0
  # Asks the remote what the same push would do now. A line that starts with = is a ref that is up to date.
  probe: |
    shift 2
    report=$(git push --dry-run --porcelain --no-verify "$@" --no-quiet) || exit 2
    flags=$(printf '%s\n' "$report" | grep "^.$(printf '\t')" | cut -c1 | sort -u)
    [ "$flags" = "=" ]

preconditions:
  tree: unchanged

# A plain push only ever moves a ref forwards. One that forces or deletes could undo what others pushed meanwhile.
repeatable: >-
  commands[0].split(" ").all(word,
    !word.matches("^[-+:]") ||
    word in ["-u", "--set-upstream", "--tags", "--follow-tags", "--atomic", "-q", "--quiet", "-v", "--verbose"])
