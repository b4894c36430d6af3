function _cudaenv_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    cudaenv complete $words[2..] "=$current" 2>/dev/null
end
complete -c cudaenv -e
complete -c cudaenv -f -n 'not __fish_seen_subcommand_from exec explain link --from --to --python'
complete -c cudaenv -a '(_cudaenv_complete)'
