/* Stands in for MSVC's cl.exe: clang in cl mode, claiming the version of the folder that this program lies in. */
#include <stdio.h>
#include <wchar.h>
#include <windows.h>

int main(void) {
    static wchar_t self[1024], zig[1024], line[32768];
    GetModuleFileNameW(NULL, self, 1024);
    GetEnvironmentVariableW(L"STAND_IN_ZIG", zig, 1024);
    int minor = _wtoi(wcsstr(self, L"\\14.") + 4);

    wchar_t *rest = GetCommandLineW();
    for (int quoted = 0; *rest && (quoted || *rest != L' '); rest++) quoted ^= *rest == L'"';
    if (rest[wcsspn(rest, L" ")] == 0) return printf("cl 14.%d\n", minor) < 0;

    swprintf(line, 32768,
             L"\"%ls\" clang --driver-mode=cl --target=x86_64-pc-windows-msvc -fms-compatibility-version=19.%d -w "
             L"-U__clang__ -U__clang_major__ -U__clang_minor__ -U__clang_patchlevel__ -U__llvm__ %ls",
             zig, minor, rest);
    STARTUPINFOW startup = {sizeof startup};
    PROCESS_INFORMATION child;
    DWORD code = 1;
    if (CreateProcessW(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child)) {
        WaitForSingleObject(child.hProcess, INFINITE);
        GetExitCodeProcess(child.hProcess, &code);
    }
    return code;
}
