# shellcheck shell=sh
# Drops the hardening and debugging flags that this gcc predates. A Python passes those that it was built with.

# The new list is written as references to the old one, so eval never sees an argument's text.
_ce_list='' _ce_chunk='' _ce_count=0
for _ce_arg do
  _ce_count=$((_ce_count + 1))
  case $_ce_arg in
    @FLAGS@) ;;
    *) _ce_chunk="$_ce_chunk \"\${$_ce_count}\"" ;;
  esac
  case $_ce_count in *00) _ce_list=$_ce_list$_ce_chunk _ce_chunk='' ;; esac
done
eval "set -- $_ce_list$_ce_chunk"
