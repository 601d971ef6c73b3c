# Copy this to .github/workflows/. It gives a goal to a Pi-Harness server, and opens a pull request with the verified result.
# It needs the variables PI_HARNESS_SERVER and PI_HARNESS_VERSION, a submitter's token in the secret PI_HARNESS_TOKEN,
# and the repository setting that lets Actions create pull requests.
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

permissions: {}

jobs:
  work:
    runs-on: ubuntu-latest
    timeout-minutes: 70
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - name: Install pi-harness
        env:
          VERSION: ${{ vars.PI_HARNESS_VERSION }}
        run: go install "github.com/piharness/pi-harness/cmd/pi-harness@$VERSION"
      - name: Run the task
        # The inputs travel as variables, so that the shell never reads them as code.
        env:
          PI_HARNESS_SERVER: ${{ vars.PI_HARNESS_SERVER }}
          PI_HARNESS_TOKEN: ${{ secrets.PI_HARNESS_TOKEN }}
          GOAL: ${{ inputs.goal }}
          ACCEPT: ${{ inputs.accept }}
        # With exec, cancelling the job signals pi-harness itself, which cancels the task.
        run: exec pi-harness run --ci --deadline 1h --output "$RUNNER_TEMP/result" --accept "$ACCEPT" -- "$GOAL"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: result
          path: ${{ runner.temp }}/result
          overwrite: true

  # Only this job can write to the repository, and it runs nothing from the result.
  propose:
    needs: work
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: result
          path: ${{ runner.temp }}/result
      - name: Open a pull request
        env:
          GH_TOKEN: ${{ github.token }}
          GOAL: ${{ inputs.goal }}
          RESULT: ${{ runner.temp }}/result
          BRANCH: pi-harness/run-${{ github.run_id }}-${{ github.run_attempt }}
        run: |
          cat "$RESULT/summary.md" >> "$GITHUB_STEP_SUMMARY"
          git switch --create "$BRANCH"
          git apply --index "$RESULT/result.patch"
          git -c user.name=Pi-Harness -c user.email=pi-harness@localhost commit --message "$GOAL"
          git push origin "$BRANCH"
          gh pr create --base "$GITHUB_REF_NAME" --head "$BRANCH" --title "${GOAL:0:100}" --body-file "$RESULT/summary.md"
