// The same calls, which now need no library.
#include <nvtx3/nvToolsExt.h>
