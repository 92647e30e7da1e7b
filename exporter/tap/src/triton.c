// Finds the functions that the tap stands in front of.
#include "triton.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>

struct triton triton;

static const char *lacking;
static atomic_bool found;

// A program that embeds Triton may load it with RTLD_LOCAL, which hides it from RTLD_NEXT.
static void *find_library(void) {
  const char *unwrapped = "TRITONSERVER_ErrorDelete";
  struct link_map *object;
  if (dlsym(RTLD_NEXT, unwrapped) || dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, &object))
    return RTLD_NEXT;
  for (; object; object = object->l_next) {
    void *library = dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) continue;
    if (dlsym(library, unwrapped)) return library;
    dlclose(library);
  }
  return RTLD_NEXT;
}

static void find_functions(void) {
  void *library = find_library();
#define X(prefix, name, result, parameters) \
  triton.name = (result(*) parameters)dlsym(library, #prefix #name);
  WRAPPED_FUNCTIONS(X) CALLED_FUNCTIONS(X) OPTIONAL_FUNCTIONS(X)
#undef X
#define X(prefix, name, result, parameters) \
  if (!triton.name) lacking = #prefix #name;
  CALLED_FUNCTIONS(X)
#undef X
  atomic_store(&found, true);
}

void triton_find(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!atomic_load_explicit(&found, memory_order_acquire)) pthread_once(&once, find_functions);
}

const char *triton_lacks(void) { return lacking; }

bool triton_core_holds(const void *address) {
  Dl_info core, other;
  return dladdr((void *)triton.ErrorDelete, &core) && dladdr(address, &other) &&
         core.dli_fbase == other.dli_fbase;
}
