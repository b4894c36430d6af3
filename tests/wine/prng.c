/* Stands in for bcryptprimitives.dll, which Rust's library needs and Wine 8 lacks. */
#include <windows.h>

BOOLEAN NTAPI SystemFunction036(void *buffer, ULONG length);

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *data, SIZE_T length) { return SystemFunction036(data, length); }
