# Copy to .github/workflows/. It gates the function estimate(J, spins) of your estimator.py, and assumes that
# requirements.txt installs mplecheck. Pin its version there, so that the baseline's figures stay comparable.
#
# This estimator has one known fault: it answers even where no estimate exists. Those checks must go on being
# refuted, and every other must pass. To make the baseline, run the same command without --baseline, and commit
# reports/latest/report.json as baseline.json.
name: mplecheck
on: [push, pull_request]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
          cache: pip
      # Compiled kernels are keyed by their content, so any earlier cache is safe to restore.
      - uses: actions/cache@v6
        with:
          path: ~/.cache/numba/mplecheck
          key: mplecheck-kernels-${{ runner.os }}-${{ github.run_id }}
          restore-keys: mplecheck-kernels-${{ runner.os }}-
      - run: pip install -r requirements.txt
      - run: >-
          mplecheck check estimator estimator.py:estimate
          --known-failure estimator.existence.
          --baseline baseline.json
      - if: always()
        run: cat reports/latest/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: mplecheck-report
          path: reports/latest
