/* Which of the compiled forms of the kernels runs: the widest that the processor has. */

#include <string.h>

#include "kernels.h"

#define EXPORTED __attribute__((visibility("default")))

extern const Kernels portable, avx2, avx512;

const Kernels *kernels = &portable;

/* Switches to the form of that name, if this processor can run it. */
EXPORTED bool marl_use_form(const char *name) {
    const Kernels *usable[3] = {&portable};
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) usable[1] = &avx2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) usable[2] = &avx512;
#endif
    for (int i = 0; i < 3; i++)
        if (usable[i] && !strcmp(usable[i]->name, name)) {
            kernels = usable[i];
            return true;
        }
    return false;
}

EXPORTED const char *marl_form(void) { return kernels->name; }

__attribute__((constructor)) static void use_widest_form(void) {
    if (!marl_use_form("avx512")) marl_use_form("avx2");
}
