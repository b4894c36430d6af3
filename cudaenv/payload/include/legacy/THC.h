// torch's builder once had THC's own folder on the include path.
#include <THC/THC.h>
