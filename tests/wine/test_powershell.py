"""The PowerShell hook, under the real pwsh for Linux."""

import pytest
from support.machine import Machine
from support.real import conda_environment


@pytest.fixture
def pwsh(stocked):
    program = conda_environment(Machine(stocked.folder / "online").go_online(), "powershell", "powershell") / "bin/pwsh"
    quiet = {
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "POWERSHELL_UPDATECHECK": "Off",
        "DOTNET_ROOT": program.parents[1] / "lib/dotnet",
    }
    load = "Set-StrictMode -Version 2; cudaenv init powershell | Out-String | Invoke-Expression; "
    return lambda script, env=None: stocked.run(
        program, "-NoProfile", "-Command", load + script, cwd=stocked.home, env=quiet | (env or {})
    )


def test_the_hook_sets_and_restores(stocked, pwsh):
    home = stocked.cudaenv("prefix", cwd=stocked.pin("11.8")).lines[0]
    show = "printenv CUDA_PATH; nvcc | Select-Object -First 1"
    script = (
        f"$before = $env:PATH; cd ../project; {show}; cudaenv shell 12.1; {show}; cudaenv shell --unset; cd ~; {show}"
    )
    lines = pwsh(f"{script}; $before -ceq $env:PATH; Test-Path Env:CUDA_HOME", {"CUDA_PATH": "it's ‘mine’ $x"}).lines
    assert lines[:2] == [home, "nvcc 11.8.89"]
    assert lines[3:] == ["nvcc 12.1.105", "it's ‘mine’ $x", "nvcc 13.0.88", "True", "False"]


def test_the_prompt_notices_an_edit_and_keeps_the_exit_code(stocked, pwsh):
    script = (
        "cd ../project; sh -c 'exit 3'; Set-Content .cuda-version 12.1; prompt | Out-Null; "
        "$env:CUDA_HOME; $LASTEXITCODE"
    )
    assert pwsh(script + "; exit 0").lines == [stocked.cudaenv("prefix", "12.1").lines[0], "3"]


def test_env_and_completions(stocked, pwsh):
    complete = "(TabExpansion2 '{0}' '{0}'.Length).CompletionMatches.CompletionText"
    assert pwsh(f"{complete.format('cudaenv local 12')}; {complete.format('cudaenv unin')}").lines == [
        "12.1",
        "12.1.1",
        "uninstall",
    ]
    script = (
        "$env:CUDAENV_VERSION = '11.8'; cudaenv env --shell powershell | Out-String | Invoke-Expression; $env:CUDACXX"
    )
    assert pwsh(script).lines == [stocked.cudaenv("which", "nvcc", env={"CUDAENV_VERSION": "11.8"}).lines[0]]
