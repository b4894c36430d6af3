name: live
on:
  schedule: [{cron: "17 3 * * 1"}]
  workflow_dispatch:
permissions: {contents: read}
jobs:
  nvidia:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      max-parallel: 2
      matrix:
        release: ["9.0", "8.0", "9.2", "10.0", "10.1", "10.2", "11.0", "11.3", "11.4", "11.7", "12.8", "13.0"]
    steps:
      - uses: actions/checkout@v4
      - run: scripts/test "tests/live/test_nvidia.py::test_a_release_installs_and_compiles[${{ matrix.release }}]"
        env: {CUDAENV_LIVE: "1", JOBS: "0"}
