name: ci
on: [push, pull_request]
permissions: {contents: read}
jobs:
  linux:
    runs-on: ubuntu-latest
    container: {image: "debian:12", options: --privileged} # some tests mount file systems in namespaces
    timeout-minutes: 45
    steps:
      - run: apt-get update -qq && apt-get install -y -qq git ca-certificates python3-venv # for a real clone
      - uses: actions/checkout@v4
      - run: bash .ci/run

  windows:
    runs-on: windows-2022
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: pip install ".[dev]"
      - run: pytest -q tests/quick/test_pin.py tests/quick/test_rules.py tests/quick/test_archives.py tests/quick/test_explain.py
      - name: Real MSVC, through exec and through the hook of PowerShell 5.1
        shell: powershell
        working-directory: examples/hello
        run: |
          function Run { & $args[0] @($args | Select-Object -Skip 1); if ($LASTEXITCODE) { exit $LASTEXITCODE } }
          Run cudaenv install 12.8 --minimal --source nvidia
          Run cudaenv local 12.8
          Run cudaenv exec nvcc hello.cu -o first.exe
          cudaenv init powershell | Out-String | Invoke-Expression
          Run nvcc hello.cu -o second.exe
          Run .\second.exe
          Run cudaenv doctor
