/* What the Go side needs of C. */
#include <stdlib.h>

#include "octane.h"

/* Go has no const. With these, the compiler holds the exported functions to octane.h. */
typedef const char const_char;
typedef const void const_void;
typedef const char *const const_string;
typedef const octane_tensor const_tensor;
typedef const octane_callbacks const_callbacks;

void bridge_set_error(const char *text, size_t size);
octane_status bridge_next_batch(octane_callbacks callbacks, const octane_tensor **inputs, size_t *count);
octane_status bridge_progress(octane_callbacks callbacks, const char *phase, int64_t done, int64_t total);
