# shellcheck shell=sh
# Points the arguments that name the include or library folders of another toolkit at those of $_ce_target.
# The others are the shims' parent, $_ce_hardcoded, and $_ce_stale, which the hook chose for another directory.
# With $_ce_drop_targets set, also moves nvcc's options that choose a GPU to _ce_dropped.

# Sets _ce_new to the argument $1 as it should be, or fails if it is to stay.
_ce_redirect() {
  for _ce_from in "$_ce_shims" "$_ce_hardcoded" "$_ce_stale"; do
    _ce_head=${1%%"$_ce_from"*} _ce_tail=${1#*"$_ce_from"}
    [ "$_ce_head" != "$1" ] || continue
    case $_ce_head in
      -Wl,*rpath* | -Wl,*-R,) continue ;; # CMake looks for the run path that it gave; link.sh puts ours before it
      '' | -I | -L | -isystem | -idirafter | -isystem= | --*-path= | -Wl, | -Wl,*, | -Wl,*-L) ;;
      *) continue ;;
    esac
    case $_ce_tail in
      -[0-9]*/*) _ce_tail=${_ce_tail#*/} ;; # /usr/local/cuda-10.0
      /*) ;;
      *) continue ;;
    esac
    while [ "${_ce_tail#/}" != "$_ce_tail" ]; do _ce_tail=${_ce_tail#/}; done
    _ce_tail=${_ce_tail#targets/*/}
    case $_ce_tail/ in
      include/* | nvvm/* | extras/CUPTI/*) ;;
      lib/*) _ce_tail=$_ce_libdir${_ce_tail#lib} ;;
      lib64/*) _ce_tail=$_ce_libdir${_ce_tail#lib64} ;;
      *) continue ;;
    esac
    [ "$_ce_from" != "$_ce_shims" ] || _ce_used_shims=1
    _ce_new=$_ce_head$_ce_target/$_ce_tail
    return 0
  done
  return 1
}

_ce_libdir=lib64
[ -d "$_ce_target/lib64" ] || _ce_libdir=lib

# The new list is written as references to the old one, so eval never sees an argument's text.
# It grows in chunks, since appending to one string would take quadratic time.
_ce_list='' _ce_chunk='' _ce_count=0 _ce_skip='' _ce_used_shims='' _ce_dropped=''
for _ce_arg do
  _ce_count=$((_ce_count + 1))
  case $_ce_count in *00) _ce_list=$_ce_list$_ce_chunk _ce_chunk='' ;; esac
  case $_ce_skip${_ce_drop_targets:+drop }$_ce_arg in
    "skip "*) _ce_skip='' _ce_dropped="$_ce_dropped $_ce_arg" && continue ;;
    "drop -gencode" | "drop --generate-code" | "drop -arch" | "drop --gpu-architecture" | "drop -code" | "drop --gpu-code")
      _ce_skip='skip ' && continue
      ;;
    "drop -gencode="* | "drop --generate-code="* | "drop -arch="* | "drop --gpu-architecture="* | "drop -code="* | "drop --gpu-code="*)
      _ce_dropped="$_ce_dropped $_ce_arg" && continue
      ;;
    *"$_ce_shims"/* | *"$_ce_hardcoded"* | *"$_ce_stale"/*)
      if _ce_redirect "$_ce_arg"; then
        eval "_ce_new$_ce_count=\$_ce_new"
        _ce_chunk="$_ce_chunk \"\$_ce_new$_ce_count\""
        continue
      fi
      ;;
  esac
  _ce_chunk="$_ce_chunk \"\${$_ce_count}\""
done
eval "set -- $_ce_list$_ce_chunk"

# A compiler that is no shim reads the folders themselves, which stand for the system's toolkit.
if [ -n "$_ce_used_shims" ] && [ "$_ce_tool" = nvcc ] &&
  [ ! "$_ce_shims/include/cuda_runtime_api.h" -ef "$_ce_target/include/cuda_runtime_api.h" ]; then
  . "$_ce_lib/compiler.sh"
  for _ce_arg in "${CC:-cc}" "${CXX:-c++}"; do
    if ! _ce_reaches_a_shim "$_ce_arg"; then
      printf 'cudaenv: CC or CXX is %s, which would compile against the headers of another CUDA\n' "$_ce_compiler" >&2
      echo "hint: unset CC and CXX, or put \`cudaenv exec\` before the build command" >&2
      exit 1
    fi
  done
fi
