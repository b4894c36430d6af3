# shellcheck shell=sh
# Puts the pin's targets, $_ce_gencode, in place of those in $_ce_dropped. cudaenv/catalog/architectures.py has the same rule.

_ce_flags=''
for _ce_flag in $_ce_gencode; do
  _ce_number=${_ce_flag##*_}
  # Code that was written for sm_90a does not compile for plain sm_90, nor to its PTX.
  for _ce_variant in "${_ce_number}a" "${_ce_number}f"; do
    case $_ce_dropped in *"_$_ce_variant"*)
      case $_ce_flag in *code=compute_*) continue 2 ;; esac
      _ce_flag=-gencode=arch=compute_$_ce_variant,code=sm_$_ce_variant
      break
      ;;
    esac
  done
  _ce_flags="$_ce_flags $_ce_flag"
  case " $* " in *" -ptx "* | *" --ptx "* | *" -cubin "* | *" --cubin "*) break ;; esac # these hold one target only
done
eval "set -- $_ce_flags \"\$@\""
