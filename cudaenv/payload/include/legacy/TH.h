// torch's builder once had TH's own folder on the include path.
#include <TH/TH.h>
