# Written by `harness init` from [tool.harness]. Change that, and run it again.
# Fingerprint: ba1ece8667c2df92
name: Tests

on:
  push:
    branches: ["main"]
  pull_request:
  merge_group:
  workflow_dispatch:

permissions:
  contents: read

# Only a pull request's new commit cancels a run. Every push leaves records for later runs to compare with.
concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: ${{ github.event.action == 'synchronize' }}

defaults:
  run:
    shell: bash

env:
  HARNESS_REQUIREMENT: ".[nox]"

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-latest
    timeout-minutes: 10
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          # The head and not the merge commit, so that line numbers are those of the pull request.
          ref: ${{ github.event.pull_request.head.sha || github.sha }}
          fetch-depth: 1
          persist-credentials: false
      - name: Look for the declaration
        run: |
          if [ ! -f noxfile.py ] || ! grep -qs harness pyproject.toml; then
            echo "::error::This commit has no noxfile.py, or no [tool.harness]. If its branch is older than they are, rebase it."
            exit 1
          fi
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - name: Install the harness
        run: python -m pip install "$HARNESS_REQUIREMENT"
      - name: Plan the jobs
        id: plan
        run: |
          matrix="$(harness matrix --json --event "$GITHUB_EVENT_PATH")"
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  test:
    name: ${{ matrix.name }}
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.runs-on }}
    timeout-minutes: ${{ matrix.job-timeout-minutes }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          # The head and not the merge commit, so that line numbers are those of the pull request.
          ref: ${{ github.event.pull_request.head.sha || github.sha }}
          fetch-depth: 1
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: ${{ matrix.python }}
      - name: Install the harness
        run: python -m pip install "$HARNESS_REQUIREMENT"
      - name: Restore the installer's cache
        id: cache
        if: matrix.cache-key
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        continue-on-error: true
        with:
          path: .nox/pip-cache
          key: ${{ matrix.cache-key }}-${{ hashFiles('**/pyproject.toml', '**/setup.*', '**/*requirements*.txt', '**/requirements/*.txt', '**/*.lock', '!.nox/**') }}
      - name: Restore what the backend has compiled
        id: built
        if: matrix.build-cache-key
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        continue-on-error: true
        with:
          path: .nox/built
          # A saved key ends in a digest of the files, since what they were built for is not known yet.
          key: ${{ matrix.build-cache-key }}-${{ hashFiles('**/pyproject.toml', '**/setup.*', '**/*requirements*.txt', '**/requirements/*.txt', '**/*.lock', '!.nox/**') }}-
          restore-keys: ${{ matrix.build-cache-key }}-${{ hashFiles('**/pyproject.toml', '**/setup.*', '**/*requirements*.txt', '**/requirements/*.txt', '**/*.lock', '!.nox/**') }}-
      - name: "Set up"
        if: "matrix.backend"
        run: "sudo apt-get update && sudo apt-get install -y openssh-server"
      - name: Run
        env:
          COMMAND: ${{ matrix.command }}
          HARNESS_CI_CACHE_KEY: ${{ matrix.cache-key }}
          HARNESS_CI_BUILD_CACHE_KEY: ${{ matrix.build-cache-key }}
        run: |
          # A job that has no cache in Actions keeps the runner's own.
          if [ -n "$HARNESS_CI_CACHE_KEY" ]; then
            export PIP_CACHE_DIR="$GITHUB_WORKSPACE/.nox/pip-cache" UV_CACHE_DIR="$GITHUB_WORKSPACE/.nox/pip-cache/uv"
          fi
          if [ -n "$HARNESS_CI_BUILD_CACHE_KEY" ]; then
            export HARNESS_CACHE_DIR="$GITHUB_WORKSPACE/.nox/built"
          fi
          eval "$COMMAND"
      - name: Keep the record
        if: always() && matrix.backend
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: records-${{ strategy.job-index }}-${{ github.run_attempt }}
          path: harness-results
      - name: Save the installer's cache, as the one writer of its key
        if: matrix.save-cache && steps.cache.outputs.cache-hit != 'true'
        uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        continue-on-error: true
        with:
          path: .nox/pip-cache
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - name: Save what the backend has compiled, as the one writer of its key
        if: matrix.save-build-cache && steps.built.outputs.cache-matched-key != format('{0}{1}', steps.built.outputs.cache-primary-key, hashFiles('.nox/built/**'))
        uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        continue-on-error: true
        with:
          path: .nox/built
          key: ${{ format('{0}{1}', steps.built.outputs.cache-primary-key, hashFiles('.nox/built/**')) }}

  verdict:
    name: Verdict # the only check to require: it runs even when the others do not
    needs: [plan, test]
    if: always()
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      id-token: write # to upload to Codecov without a token
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          # The head and not the merge commit, so that line numbers are those of the pull request.
          ref: ${{ github.event.pull_request.head.sha || github.sha }}
          fetch-depth: 0
          persist-credentials: false
      - name: Look for the declaration
        run: |
          if [ ! -f noxfile.py ] || ! grep -qs harness pyproject.toml; then
            echo "::error::This commit has no noxfile.py, or no [tool.harness]. If its branch is older than they are, rebase it."
            exit 1
          fi
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - name: Install the harness
        run: python -m pip install "$HARNESS_REQUIREMENT"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: records-* # of every attempt, so that only the failed jobs need to run again
          path: harness-results
          merge-multiple: true
      - name: List the commits that could be the baseline, the nearest first
        id: ancestors
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before || github.sha }}
        run: |
          start="$(git merge-base HEAD "$BASE" || git rev-parse HEAD)"
          keys="$(git log --first-parent --max-count=8 --format=harness-base-%H "$start")"
          printf '%s\n' "keys<<END" "$keys" harness-base- END >> "$GITHUB_OUTPUT"
      - name: Restore the baseline
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        continue-on-error: true
        with:
          path: harness-base
          # A scheduled or manual run may have jobs that pushes lack, so it prefers the last of its own kind.
          key: harness-${{ github.event_name }}-
          restore-keys: ${{ steps.ancestors.outputs.keys }}
      - name: Apply the gate
        run: |
          baseline=()
          if [ -d harness-base ]; then
            baseline=(--baseline harness-base)
          else
            echo "::notice::There is no baseline, so this run cannot tell whether a test has stopped running."
          fi
          harness matrix --json --event "$GITHUB_EVENT_PATH" > harness-plan.json
          harness report harness-results --check --plan harness-plan.json "${baseline[@]}" \
            --html harness-report/index.html --junit harness-report/junit.xml
      - name: Merge coverage
        if: ${{ !cancelled() }}
        run: harness coverage harness-results --xml harness-report/coverage
      - name: Publish the explorer
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: explorer-${{ github.run_attempt }}
          path: harness-report
      - name: Annotate the patch
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        continue-on-error: true # it informs, and the gate decides
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          target=()
          if [ -d harness-base ]; then target=(--base-records harness-base); fi
          harness patch harness-results --base "$BASE" "${target[@]}"
      - name: Upload to Codecov
        if: ${{ !cancelled() }}
        # With no token, the repository may not be on Codecov at all.
        continue-on-error: ${{ secrets.CODECOV_TOKEN == '' }}
        env:
          CODECOV_TOKEN: ${{ secrets.CODECOV_TOKEN }}
        run: nox -s upload -- --plan harness-plan.json
      - name: Require every job
        if: always()
        env:
          PLAN: ${{ needs.plan.result }}
          TEST: ${{ needs.test.result }}
        run: |
          echo "plan: $PLAN; test: $TEST"
          [ "$PLAN" = success ] && [ "$TEST" = success ]
      # Only after a pass. A red run as the baseline would forgive the tests that it has lost.
      - name: Make these records the baseline
        if: github.event_name != 'pull_request' && github.event_name != 'merge_group'
        run: rm -rf harness-base && mv harness-results harness-base
      - name: Save the baseline
        if: github.event_name != 'pull_request' && github.event_name != 'merge_group'
        uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        continue-on-error: true
        with:
          path: harness-base
          key: harness-${{ github.event_name == 'push' && 'base' || github.event_name }}-${{ github.sha }}-${{ github.run_id }}
