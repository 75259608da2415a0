// The setuid program of the tests of allowPrivilegeEscalation.
#include <stdio.h>
#include <unistd.h>

int main(void) { printf("Effective uid: %d\n", geteuid()); }
