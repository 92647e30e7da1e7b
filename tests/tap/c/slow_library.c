// A backend's library. While dlopen holds the loader's lock for it, a client's request fails.
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "fake_triton.h"

static void *refuse_a_request(void *unused) {
  core_read_error(&(Error){"no such model"});
  return unused;
}

__attribute__((constructor)) static void wait_for_the_refusal(void) {
  pthread_t serving;
  struct timespec deadline = {.tv_sec = time(NULL) + 30};
  if (pthread_create(&serving, NULL, refuse_a_request, NULL) ||
      pthread_timedjoin_np(serving, NULL, &deadline))
    abort();
}
