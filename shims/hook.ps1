# The hook for PowerShell, in the syntax of 5.1. When something has changed, Python says what to set.

function global:_ce_get($Name) { [Environment]::GetEnvironmentVariable($Name) }

function global:_ce_set($Name, $Value) {
    if ($Value) { [Environment]::SetEnvironmentVariable($Name, $Value) }
    else { Remove-Item -LiteralPath "Env:$Name" -ErrorAction Ignore }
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
    "$stamps|$env:CUDAENV_VERSION|$env:VIRTUAL_ENV|$env:CONDA_PREFIX|$env:CUDA_VISIBLE_DEVICES|$env:PATH"
}

function global:_ce_hook {
    if (-not [IO.File]::Exists($global:_ce_launcher)) { return } # cudaenv has been removed
    if ((_ce_describe) -ceq $global:_ce_state) { return }
    $code = Get-Variable LASTEXITCODE -Scope Global -ValueOnly -ErrorAction Ignore
    $answer = & $global:_ce_python -I $global:_ce_launcher update | ConvertFrom-Json
    if ($answer) { foreach ($variable in $answer.PSObject.Properties) { _ce_set $variable.Name $variable.Value } }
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
