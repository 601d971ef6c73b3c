# Copy this to .github/workflows/. It gives a goal to a Pi-Harness server, which opens a pull request with the result.
# It needs the variables PI_HARNESS_SERVER and PI_HARNESS_VERSION, and a submitter's token in the secret PI_HARNESS_TOKEN.
# The server has to list the repository under `forges`.
name: Pi-Harness

on:
  workflow_dispatch:
    inputs:
      goal:
        description: What the agents should do
        required: true
      accept:
        description: A command that must pass on the result
        required: true

# The server clones and pushes with its own account.
permissions: {}

jobs:
  work:
    runs-on: ubuntu-latest
    timeout-minutes: 70
    steps:
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - name: Install pi-harness
        env:
          VERSION: ${{ vars.PI_HARNESS_VERSION }}
        run: go install "github.com/piharness/pi-harness/cmd/pi-harness@$VERSION"
      - name: Run the task and open a pull request
        # The inputs travel as variables, so that the shell never reads them as code.
        env:
          PI_HARNESS_SERVER: ${{ vars.PI_HARNESS_SERVER }}
          PI_HARNESS_TOKEN: ${{ secrets.PI_HARNESS_TOKEN }}
          GOAL: ${{ inputs.goal }}
          ACCEPT: ${{ inputs.accept }}
        # With exec, cancelling the job signals pi-harness itself, which cancels the task.
        run: >-
          exec pi-harness run --pr --git "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --ref "$GITHUB_REF_NAME"
          --ci --deadline 1h --output "$RUNNER_TEMP/result" --accept "$ACCEPT" -- "$GOAL"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: result
          path: ${{ runner.temp }}/result
          overwrite: true
