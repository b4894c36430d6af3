# shellcheck shell=sh
# Puts the pin's targets, $_ce_gencode, in place of those in $_ce_dropped. cudaenv/catalog/architectures.py has the same rule.

# `arch=compute_60,code=sm_70` asks that the threads of a warp stay in step. $_ce_pre_volta lists what this nvcc has.
_ce_virtual='' _ce_lock_step=''
set -f
for _ce_word in $_ce_dropped; do
  case $_ce_word in *compute_*) _ce_virtual=${_ce_word#*compute_} && _ce_virtual=${_ce_virtual%%[!0-9]*} ;; esac
  case $_ce_virtual:$_ce_word in
    [1-6][0-9]:*sm_[7-9][0-9]* | [1-6][0-9]:*sm_1[0-9][0-9]*) _ce_lock_step=$_ce_virtual && break ;;
    *sm_*) _ce_virtual='' ;;
  esac
done
set +f
case " $_ce_pre_volta " in
  *" $_ce_lock_step "*) ;;
  *)
    [ -z "$_ce_lock_step" ] ||
      echo "cudaenv: warning: CUDA $_ce_release has no compute_$_ce_lock_step, so the threads of a warp no longer stay in step" >&2
    _ce_lock_step=''
    ;;
esac

_ce_flags=''
for _ce_flag in $_ce_gencode; do
  _ce_number=${_ce_flag##*_}
  case $_ce_lock_step:$_ce_flag in
    ?*:*code=sm_[7-9][0-9] | ?*:*code=sm_1[0-9][0-9])
      _ce_flag=-gencode=arch=compute_$_ce_lock_step,code=sm_$_ce_number _ce_number=none
      ;;
    ?*:*code=compute_[7-9][0-9] | ?*:*code=compute_1[0-9][0-9])
      _ce_flag=-gencode=arch=compute_$_ce_lock_step,code=compute_$_ce_lock_step _ce_number=none
      ;;
  esac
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
