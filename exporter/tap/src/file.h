// Creates this process's file, and prunes those of earlier ones.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "layout.h"

// NULL while the tap is off. It is set once, before Triton starts its threads.
extern struct tap_file *file;

// Returns 0, or an errno.
int file_create(const char *folder);
// Puts space behind a part of the file. Writing to a part that has none could raise SIGBUS.
bool file_reserve(const void *part, size_t size);
