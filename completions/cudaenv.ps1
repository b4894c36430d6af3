Register-ArgumentCompleter -Native -CommandName cudaenv -ScriptBlock {
    param($Word, $Command, $Cursor)
    $before = @($Command.CommandElements | Select-Object -Skip 1 |
            Where-Object { $_.Extent.EndOffset -lt $Cursor } | ForEach-Object { $_.Extent.Text })
    cudaenv complete @before "=$Word" | ForEach-Object {
        New-Object Management.Automation.CompletionResult $_, $_, 'ParameterValue', $_
    }
}
