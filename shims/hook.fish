# The hook for fish. While nothing has changed it runs builtins only; otherwise query.sh says what to do.

# A variable that the user had not exported comes back as it was.
function _ce_set
    set -q -g $argv[1]; and not set -q -g -x $argv[1]; and set -g _ce_private_$argv[1] $$argv[1]
    set -gx $argv[1] $argv[2]
end

function _ce_unset
    for name in $argv
        set -e -g $name
        set -l private _ce_private_$name
        set -q $private; and set -g $name $$private; and set -e -g $private
    end
end

function _ce_put_first
    set -l kept $argv
    for entry in $PATH
        contains -- "$entry" $_ce_shims/bin $_ce_shims/gcc/bin; or set -a kept $entry
    end
    test "$kept" = "$PATH"; or set -gx PATH $kept
end

# All that the answer depends on, read with builtins only.
function _ce_describe
    set -l files $_ce_global $_ce_cache/*/index/.generation
    set -l environments $VIRTUAL_ENV $CONDA_PREFIX ~/.local
    set -l folder (pwd -P)
    while true
        set -a files "$folder/.cuda-version"
        set -a environments "$folder/.venv" "$folder/venv"
        test -d "$folder/CMakeFiles" -o -d "$folder/meson-private" -o -f "$folder/cudaenv.lock"; and echo $folder
        test -n "$folder"; or break
        set folder (string replace -r '/?[^/]*$' '' -- "$folder")
    end
    set -a files $environments/lib/python*/site-packages/torch/version.py
    for file in $files
        test -f $file; and test -r $file; and read -l -z -n 2000 text <$file; and printf '%s\n' $file $text
    end
    printf '%s\n' "$CUDAENV_VERSION" "$VIRTUAL_ENV" "$CONDA_PREFIX" "$TORCH_CUDA_ARCH_LIST" "$DIRENV_DIFF" $PATH
    set -q CUDA_VISIBLE_DEVICES; and echo "=$CUDA_VISIBLE_DEVICES"
end

function _ce_hook --on-event fish_prompt --on-variable PWD --on-variable PATH --on-variable CUDAENV_VERSION \
    --on-variable VIRTUAL_ENV --on-variable CONDA_PREFIX --on-variable CUDA_VISIBLE_DEVICES \
    --on-variable TORCH_CUDA_ARCH_LIST --on-event fish_preexec
    status stack-trace | string match -q '*__direnv_*'; and return 0 # it is half way through its own changes
    set -q _ce_busy; and return 0
    test -f $_ce_shims/libexec/query; or return 0 # cudaenv has been removed
    set -l state (_ce_describe)
    test "$state" != "$_ce_state"; or return 0
    set -g _ce_busy
    /bin/sh $_ce_shims/libexec/query update | string replace -r "^export '([A-Za-z_]+)=" 'set -gx $1 \'' | source
    set -g _ce_state (_ce_describe)
    set -e -g _ce_busy
    return 0
end

# A function, so that `cudaenv local 11.8; and pip install .` sees the new pin.
function cudaenv
    set -l program (command -s cudaenv); or set program $_ce_shims/libexec/python-$_ce_platform cli
    if test "$argv[1]" = shell
        set -lx _CUDAENV_HOOK 1
        set -l answer ($program $argv); or return
        switch "$answer[1]"
            case 'set *'
                set -gx CUDAENV_VERSION (string sub -s 5 -- $answer[1])
            case unset
                set -e CUDAENV_VERSION
            case '*'
                printf '%s\n' $answer
        end
        return 0
    end
    $program $argv
    set -l code $status
    _ce_hook
    return $code
end

_ce_hook
