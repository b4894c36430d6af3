# shellcheck shell=sh
# ccache, which sets CCACHE_DISABLE for the compiler that it runs, knows a compiler by its file, and a shim's file
# is the same for every toolchain. The header $_ce_mark makes ccache preprocess each time, and its path,
# which is the toolchain's own, then enters the hash.

case " $* " in *" -E "*) set -- -include "$_ce_mark" "$@" ;; esac
