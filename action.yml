name: goal-conform
description: Judges a goal state helper or an autonomy service against its contract
branding:
  icon: check-circle
  color: green

inputs:
  helper:
    description: The helper's command, as shell words, such as `node port.mjs`
    required: true
  options:
    description: More options for `goal-conform run`, as shell words, such as `--strict --baseline known.txt`
    default: ""
  reports:
    description: The directory for report.json, junit.xml, report.html and the kept failures
    default: conformance-reports

outputs:
  verdict:
    description: pass, fail or incomplete
    value: ${{ steps.judge.outputs.verdict }}

runs:
  using: composite
  steps:
    - name: Identify the runner's source
      id: source
      shell: bash
      working-directory: ${{ github.action_path }}
      run: |
        digest=$(find Cargo.* conformance fixtures spec -type f | LC_ALL=C sort | xargs git hash-object | git hash-object --stdin)
        echo "digest=$digest" >>"$GITHUB_OUTPUT"

    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/goal-conform
        key: goal-conform-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.digest }}

    - name: Build the runner
      if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      working-directory: ${{ github.action_path }}
      run: cargo install --locked --path conformance --root "$RUNNER_TEMP/goal-conform"

    # Saved before the verdict, so that a port that still fails does not pay for a build on every push.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/goal-conform
        key: ${{ steps.cache.outputs.cache-primary-key }}

    - name: Judge the helper
      id: judge
      shell: bash
      env:
        HELPER: ${{ inputs.helper }}
        OPTIONS: ${{ inputs.options }}
        REPORTS: ${{ inputs.reports }}
      run: |
        # Quotes in the inputs count, and globs are left for the runner.
        set -f
        eval "set -- ${OPTIONS//$'\n'/ } -- $HELPER"
        status=0
        "$RUNNER_TEMP/goal-conform/bin/goal-conform" run \
          --json "$REPORTS/report.json" --junit "$REPORTS/junit.xml" --html "$REPORTS/report.html" \
          --keep "$REPORTS/failures" --markdown "$GITHUB_STEP_SUMMARY" "$@" || status=$?
        case $status in
          0) verdict=pass ;;
          1) verdict=fail ;;
          *) verdict=incomplete ;;
        esac
        echo "verdict=$verdict" >>"$GITHUB_OUTPUT"
        exit "$status"
