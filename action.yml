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
  complete:
    description: false if cases were left out, as the traced ones are on macOS
    value: ${{ steps.judge.outputs.complete }}

runs:
  using: composite
  steps:
    - name: Download the runner
      id: release
      shell: bash
      env:
        REPOSITORY: ${{ github.action_repository }}
        REF: ${{ github.action_ref }}
      run: |
        url=${REF:+$GITHUB_SERVER_URL/$REPOSITORY/releases/download/$REF}
        "$GITHUB_ACTION_PATH/.ci/action/download" "$url" "$RUNNER_TEMP/goal-conform" >>"$GITHUB_OUTPUT"

    - name: Identify the runner's source and the system
      id: source
      if: steps.release.outputs.found != 'true'
      shell: bash
      working-directory: ${{ github.action_path }}
      run: |
        digest=$(find Cargo.* conformance fixtures spec -type f | LC_ALL=C sort | git hash-object --stdin-paths | git hash-object --stdin)
        # A binary that was built on a newer system may not start on an older one.
        system=$(sw_vers -productVersion 2>/dev/null || (. /etc/os-release && echo "$ID-${VERSION_ID:-}"))
        echo "key=goal-conform-$RUNNER_OS-$system-$RUNNER_ARCH-$digest" >>"$GITHUB_OUTPUT"

    - id: cache
      if: steps.release.outputs.found != 'true'
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/goal-conform
        key: ${{ steps.source.outputs.key }}

    - name: Build the runner
      id: build
      if: steps.release.outputs.found != 'true' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      working-directory: ${{ github.action_path }}
      run: cargo install --locked --force --path conformance --root "$RUNNER_TEMP/goal-conform"

    # Saved before the verdict, so that a port that still fails does not pay for a build on every push.
    - if: steps.build.outcome == 'success'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/goal-conform
        key: ${{ steps.source.outputs.key }}

    - name: Judge the helper
      id: judge
      shell: bash
      env:
        HELPER: ${{ inputs.helper }}
        OPTIONS: ${{ inputs.options }}
        REPORTS: ${{ inputs.reports }}
      run: '"$GITHUB_ACTION_PATH/.ci/action/judge" "$RUNNER_TEMP/goal-conform/bin/goal-conform"'
