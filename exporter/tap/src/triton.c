// Finds the functions that the tap stands in front of.
#include "triton.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>

struct triton triton;

static const char *lacking;
static atomic_bool found;
static uintptr_t core_start, core_size;  // of the segment that holds libtritonserver's code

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

// Once, because dladdr would stall a serving thread for as long as a backend's dlopen takes.
static int find_core(struct dl_phdr_info *object, size_t size, void *function) {
  (void)size;
  for (int index = 0; index < object->dlpi_phnum; index++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[index];
    uintptr_t start = object->dlpi_addr + segment->p_vaddr;
    if (segment->p_type != PT_LOAD || (uintptr_t)function - start >= segment->p_memsz) continue;
    core_start = start;
    core_size = segment->p_memsz;
    return true;
  }
  return false;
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
  dl_iterate_phdr(find_core, (void *)triton.ErrorDelete);
  atomic_store(&found, true);
}

void triton_find(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!atomic_load_explicit(&found, memory_order_acquire)) pthread_once(&once, find_functions);
}

const char *triton_lacks(void) { return lacking; }

bool triton_core_holds(const void *address) { return (uintptr_t)address - core_start < core_size; }
