#include "bridge.h"

#include <pthread.h>
#include <string.h>

/* Not _Thread_local: a Go library's thread-local data must fit the little room that dlopen keeps. */
static pthread_key_t last_error;

__attribute__((constructor)) static void create_key(void) { pthread_key_create(&last_error, free); }

const char *octane_error(void) {
	const char *text = pthread_getspecific(last_error);
	return text ? text : "";
}

void octane_free(void *data) { free(data); }

void bridge_set_error(const char *text, size_t size) {
	char *copy = calloc(size + 1, 1);
	if (copy) memcpy(copy, text, size);
	free(pthread_getspecific(last_error));
	pthread_setspecific(last_error, copy);
}

octane_status bridge_next_batch(octane_callbacks callbacks, const octane_tensor **inputs, size_t *count) {
	return callbacks.next_batch(callbacks.user, inputs, count);
}

octane_status bridge_progress(octane_callbacks callbacks, const char *phase, int64_t done, int64_t total) {
	return callbacks.progress ? callbacks.progress(callbacks.user, phase, done, total) : OCTANE_OK;
}
