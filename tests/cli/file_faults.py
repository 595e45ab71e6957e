"""A library that, preloaded, watches and disturbs the calls by which a file gets into place."""

SOURCE = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

/* Calls on files under WATCHED are listed on stderr. SIGNAL comes before call number SIGNAL_AT. */
static void step(const char* call, const char* path) {
  static int count;
  if (strncmp(path, getenv("WATCHED"), strlen(getenv("WATCHED"))) != 0) return;
  fprintf(stderr, "call %s\n", call);
  if (getenv("SIGNAL") && ++count == atoi(getenv("SIGNAL_AT"))) raise(atoi(getenv("SIGNAL")));
}

int fsync(int file) {
  char link[64], path[4096] = "";
  struct stat status;
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  readlink(link, path, sizeof path - 1);
  fstat(file, &status);
  step(S_ISDIR(status.st_mode) ? "sync-folder" : "sync-file", path);
  return 0;
}

int rename(const char* from, const char* to) {
  step("name", to);
  return NEXT(rename)(from, to);
}

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  if (access(to, F_OK) != 0 && !strstr(to, ".partial")) step("name", to);
  return NEXT(linkat)(from_folder, from, to_folder, to, flags);
}

/* As on NFS. */
int open(const char* path, int flags, ...) {
  __builtin_va_list rest;
  __builtin_va_start(rest, flags);
  if (getenv("NO_TMPFILE") && (flags & O_TMPFILE) == O_TMPFILE) return errno = EOPNOTSUPP, -1;
  return NEXT(open)(path, flags, __builtin_va_arg(rest, int));
}
"""


def watching(compile_library, folder):
    """The environment of a program whose calls on `folder` are watched."""
    return {"LD_PRELOAD": compile_library(SOURCE, "faults.so"), "WATCHED": str(folder)}


def signal_at(step, number):
    return {"SIGNAL": str(int(number)), "SIGNAL_AT": str(step)}


def calls_in(log):
    return [line.removeprefix("call ") for line in log.splitlines() if line.startswith("call ")]
