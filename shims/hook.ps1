# The hook for PowerShell, in the syntax of 5.1. It keeps the same record in the environment as hook.sh.

function global:_ce_get($Name) { [Environment]::GetEnvironmentVariable($Name) }

function global:_ce_set($Name, $Value) {
    if ($Value) { [Environment]::SetEnvironmentVariable($Name, $Value) }
    else { Remove-Item -LiteralPath "Env:$Name" -ErrorAction Ignore }
}

function global:_ce_without($Entries) {
    @($env:PATH -split [IO.Path]::PathSeparator | Where-Object { $Entries -notcontains $_ })
}

function global:_ce_restore {
    foreach ($name in "$env:_CUDAENV_NAMES".Split(' ') | Where-Object { $_ }) {
        # A value that the user has set since stays.
        if ("$(_ce_get $name)" -ceq "$(_ce_get "_CUDAENV_SET_$name")") {
            _ce_set $name ("$(_ce_get "_CUDAENV_WAS_$name")" -replace '^.')
        }
        _ce_set "_CUDAENV_SET_$name" $null
        _ce_set "_CUDAENV_WAS_$name" $null
    }
    if ($env:_CUDAENV_PATH) {
        $env:PATH = (_ce_without ($env:_CUDAENV_PATH -split [IO.Path]::PathSeparator)) -join [IO.Path]::PathSeparator
    }
    _ce_set _CUDAENV_NAMES $null
    _ce_set _CUDAENV_PATH $null
}

# All that the answer depends on, read without starting a process.
function global:_ce_describe {
    $files = @($global:_ce_global, $global:_ce_generation)
    $environments = @($env:VIRTUAL_ENV, $env:CONDA_PREFIX)
    $folder = (Get-Location -PSProvider FileSystem).ProviderPath
    while ($folder) {
        $files += [IO.Path]::Combine($folder, '.cuda-version')
        $environments += [IO.Path]::Combine($folder, '.venv'), [IO.Path]::Combine($folder, 'venv')
        $folder = [IO.Path]::GetDirectoryName($folder)
    }
    $files += $environments | Where-Object { $_ } | ForEach-Object { "$_/Lib/site-packages/torch/version.py" }
    $stamps = $files | Where-Object { [IO.File]::Exists($_) } |
        ForEach-Object { "$_ $([IO.File]::GetLastWriteTimeUtc($_).Ticks)" }
    "$stamps|$env:CUDAENV_VERSION|$env:VIRTUAL_ENV|$env:CONDA_PREFIX|$env:PATH"
}

function global:_ce_hook {
    if ((_ce_describe) -ceq $global:_ce_state) { return }
    $code = Get-Variable LASTEXITCODE -Scope Global -ValueOnly -ErrorAction Ignore
    _ce_restore
    $answer = & $global:_ce_python -I $global:_ce_launcher changes | ConvertFrom-Json
    foreach ($variable in $answer.variables.PSObject.Properties) {
        $was = _ce_get $variable.Name
        _ce_set "_CUDAENV_WAS_$($variable.Name)" $(if ($was) { "x$was" } else { 'u' })
        _ce_set "_CUDAENV_SET_$($variable.Name)" $variable.Value
        _ce_set $variable.Name $variable.Value
        $env:_CUDAENV_NAMES += "$($variable.Name) "
    }
    $first = @($answer.path) + $global:_ce_shims | Where-Object { $_ }
    $rest = _ce_without $first
    $added = @($answer.path | Where-Object { ($env:PATH -split [IO.Path]::PathSeparator) -notcontains $_ })
    _ce_set _CUDAENV_PATH ($added -join [IO.Path]::PathSeparator)
    $env:PATH = (@($first) + $rest) -join [IO.Path]::PathSeparator
    $global:_ce_state = _ce_describe
    $global:LASTEXITCODE = $code
}

# A function, so that `cudaenv local 11.8; pip install .` sees the new pin.
function global:cudaenv {
    if ($args.Count -gt 0 -and $args[0] -eq 'shell') {
        $env:_CUDAENV_HOOK = '1'
        try { $answer = & $global:_ce_python -I $global:_ce_launcher cli @args } finally { _ce_set _CUDAENV_HOOK $null }
        if ("$answer" -like 'set *') { $env:CUDAENV_VERSION = "$answer".Substring(4) }
        elseif ("$answer" -eq 'unset') { _ce_set CUDAENV_VERSION $null }
        else { $answer }
    }
    elseif ($MyInvocation.ExpectingInput) { $input | & $global:_ce_python -I $global:_ce_launcher cli @args }
    else { & $global:_ce_python -I $global:_ce_launcher cli @args }
    _ce_hook
}

if (-not (Test-Path Variable:global:_ce_state)) {
    $global:_ce_state = ''
    $global:_ce_prompt = $function:prompt
    function global:prompt { & $global:_ce_prompt; _ce_hook }
    # 5.1 has no event for a change of directory, so the hook runs when a typed command turns out to be a program.
    $global:_ce_lookup = $ExecutionContext.InvokeCommand.PostCommandLookupAction
    $ExecutionContext.InvokeCommand.PostCommandLookupAction = {
        param($Name, $Lookup)
        if ($global:_ce_lookup) { $global:_ce_lookup.Invoke($Name, $Lookup) }
        if ($Lookup.Command.CommandType -eq 'Application' -and $Name -ne $global:_ce_python) { _ce_hook }
    }
}
_ce_hook
