# The hook for fish. It keeps the same exported record as hook.sh, so that either kind of shell can undo the other's.

function _ce_restore
    for name in (string match -ra '[A-Z][A-Za-z_]*' -- "$_CUDAENV_NAMES")
        set -l ours _CUDAENV_SET_$name
        set -l was _CUDAENV_WAS_$name
        if test "$$name" = "$$ours" # a value that the user has set since stays
            set -e -g $name
            set -l value (string sub -s 2 -- "$$was" | string collect)
            switch "$$was"
                case 'x*'
                    set -gx $name "$value"
                case 's*'
                    set -g $name "$value"
            end
        end
        set -e -g $ours
        set -e -g $was
    end
    set -e -g _CUDAENV_NAMES
end

function _ce_apply
    for line in $argv
        set -l parts (string match -r '^([!+?])([A-Z][A-Za-z_]*)=(.*)$' -- $line); or continue
        set -l name $parts[3]
        set -l now "$$name"
        if test $parts[2] = + -a -n "$now"
            continue
        else if test $parts[2] = '?'
            set -l program (string replace -ra ' -.*|.*ccache ' '' -- "$now")
            test -n "$now"; and not test -f "$_ce_shims/bin/$program"; or continue
        end
        set -l was u
        set -q -g $name; and set was s
        set -q -g -x $name; and set was x
        set -gx _CUDAENV_WAS_$name "$was$now"
        set -gx _CUDAENV_SET_$name $parts[4]
        set -gx $name $parts[4]
        set -gx _CUDAENV_NAMES "$_CUDAENV_NAMES$name "
    end
end

# All that the answer depends on, read with builtins only.
function _ce_describe
    set -l files $_ce_global $_ce_cache/*/index/.generation
    set -l environments $VIRTUAL_ENV $CONDA_PREFIX ~/.local
    set -l folder (pwd -P)
    while true
        set -a files "$folder/.cuda-version"
        set -a environments "$folder/.venv" "$folder/venv"
        test -n "$folder"; or break
        set folder (string replace -r '/?[^/]*$' '' -- "$folder")
    end
    set -a files $environments/lib/python*/site-packages/torch/version.py
    for file in $files
        test -f $file -a -r $file; and read -l -z -n 2000 text <$file; and printf '%s\n' $file $text
    end
    printf '%s\n' "$CUDAENV_VERSION" "$VIRTUAL_ENV" "$CONDA_PREFIX" $PATH
end

function _ce_hook --on-event fish_prompt --on-variable PWD --on-variable PATH --on-variable CUDAENV_VERSION \
    --on-variable VIRTUAL_ENV --on-variable CONDA_PREFIX
    if test "$PATH[1]" != $_ce_shims/bin
        set -l kept $_ce_shims/bin
        for entry in $PATH
            test "$entry" = $_ce_shims/bin; or set -a kept $entry
        end
        set -gx PATH $kept
    end
    set -l state (_ce_describe)
    test "$state" != "$_ce_state"; or return 0
    set -g _ce_state "$state"
    _ce_restore
    _ce_apply ($_ce_shims/libexec/query)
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
