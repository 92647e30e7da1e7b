// Another preloaded library. It wraps a function that the tap wraps too, and says so each time.
// It also makes a folder look full after ROOM_BYTES, or with NO_FALLOCATE like an old filesystem.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define NEXT(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

void *TRITONBACKEND_ModelInstanceReportBatchStatistics(void *instance, uint64_t size, uint64_t a,
                                                       uint64_t b, uint64_t c, uint64_t d) {
  fprintf(stderr, "the neighbour saw a batch of %lu\n", size);
  return NEXT(TRITONBACKEND_ModelInstanceReportBatchStatistics)(instance, size, a, b, c, d);
}

int fallocate(int descriptor, int mode, off_t offset, off_t size) {
  const char *room = getenv("ROOM_BYTES");
  struct stat file;
  if (room && !fstat(descriptor, &file) && file.st_blocks * 512 + size > atol(room)) errno = ENOSPC;
  else if (getenv("NO_FALLOCATE")) errno = EOPNOTSUPP;
  else return NEXT(fallocate)(descriptor, mode, offset, size);
  return -1;
}
