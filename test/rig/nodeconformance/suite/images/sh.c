// The images' /bin/sh. Debian's busybox drops variables with a dash in their name, which the
// shell of Kubernetes' own image keeps. So does bash, which is slower to start.
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv, char **env) {
  for (char **e = env; *e; e++)
    if (strcspn(*e, "-") < strcspn(*e, "=")) return execv("/bin/bash", argv);
  return execv("/bin/busybox", argv);
}
