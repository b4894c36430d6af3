# shellcheck shell=sh
# ccache and sccache know a compiler by its file, and a shim's file is the same for every toolchain. Both hash what the
# preprocessor prints, so that is made to name the toolchain.

if [ -n "${CCACHE_DISABLE-}" ]; then # ccache sets it for the compiler that it runs
  set -- -include "$_ce_lib/compiler_cache.h" "$@"
elif [ -r "/proc/$PPID/comm" ] && read -r _ce_caller <"/proc/$PPID/comm" && [ "$_ce_caller" = sccache ]; then
  set -- -include "$_ce_lib/compiler_cache.h" "$@"
fi
