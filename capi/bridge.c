#include "bridge.h"

#include <string.h>

static _Thread_local char last_error[4096];

const char *octane_error(void) { return last_error; }

void octane_free(void *data) { free(data); }

void bridge_set_error(const char *text, size_t size) {
	if (size >= sizeof last_error) size = sizeof last_error - 1;
	memcpy(last_error, text, size);
	last_error[size] = 0;
}

octane_status bridge_next_batch(const octane_callbacks *callbacks, const octane_tensor **inputs, size_t *count) {
	return callbacks->next_batch(callbacks->user, inputs, count);
}

octane_status bridge_progress(const octane_callbacks *callbacks, const char *phase, int64_t done, int64_t total) {
	return callbacks->progress ? callbacks->progress(callbacks->user, phase, done, total) : OCTANE_OK;
}
