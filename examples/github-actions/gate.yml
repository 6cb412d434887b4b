# Fails a pull request unless its agent is shown to be no worse than the base's, within MARGIN.
# Copy it to .github/workflows/. It expects agent/ and tasks/ in the repository, the secret
# ANTHROPIC_API_KEY, and the variable TRIALRUN_WHEEL with the address of a trialrun wheel.
name: Agent gate

# Never pull_request_target, which would spend your key for anyone who opens a pull request.
on: pull_request

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  MODEL: anthropic/claude-sonnet-4-5
  ATTEMPTS: "3"
  BUDGET: "10" # dollars for each side
  MARGIN: "0.05"

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false
      - uses: actions/checkout@v6
        with:
          path: candidate
          persist-credentials: false

      - name: Install trialrun
        env:
          WHEEL: ${{ vars.TRIALRUN_WHEEL }}
        run: |
          pipx install "${WHEEL:?set the variable TRIALRUN_WHEEL}"
          # Ubuntu keeps ordinary users from making the namespaces that a sandbox needs.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo apt-get update -qq
          sudo apt-get install -y -qq uidmap
          trialrun doctor

      # The tasks and the settings are the base's, so that a change cannot rewrite its own test.
      - name: Run both agents
        id: run
        working-directory: base
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          # Forks and Dependabot get no secrets. A skipped job would count as passed, so this fails.
          if [[ -z $ANTHROPIC_API_KEY ]]; then
            echo "::error::There is no key. Read the change, and push it to a branch here."
            exit 1
          fi
          for side in candidate base; do
            # Exit code 3 leaves some trials without a score, which the gate holds against the change.
            trialrun run tasks -a "../$side/agent" -m "$MODEL" -k "$ATTEMPTS" --budget "$BUDGET" \
              --name "$side" >>"$RUNNER_TEMP/report" 2>&1 || [[ $? == 3 ]]
          done

      - name: Compare them
        id: compare
        working-directory: base
        run: trialrun compare base candidate --gate --margin "$MARGIN" >"$RUNNER_TEMP/report" 2>&1

      # Agents wrote some of this. In the log it could pass for a workflow command, and in the
      # summary for Markdown. An indented block has no closing mark to forge.
      - name: Write the summary
        id: summary
        if: ${{ !cancelled() }}
        run: |
          touch "$RUNNER_TEMP/report"
          tail -n 200 "$RUNNER_TEMP/report" | cut -b -2000 | sed 's/^/    /' >>"$GITHUB_STEP_SUMMARY"
