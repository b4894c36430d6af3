/* A tool for the shims to run: prints its arguments as UTF-8, or exits with a code, or holds a file open forever. */
#include <stdio.h>
#include <wchar.h>
#include <windows.h>

int wmain(int count, wchar_t **words) {
    if (count == 3 && !wcscmp(words[1], L"exit")) ExitProcess(wcstoul(words[2], NULL, 0));
    if (count == 3 && !wcscmp(words[1], L"hold")) {
        CreateFileW(words[2], GENERIC_WRITE, 0, NULL, OPEN_ALWAYS, 0, NULL);
        printf("holding\n");
        fflush(stdout);
        Sleep(60000);
    }
    for (int index = 1; index < count; index++) {
        char text[512];
        WideCharToMultiByte(CP_UTF8, 0, words[index], -1, text, sizeof text, NULL, NULL);
        printf("[%s]\n", text);
    }
    return 0;
}
