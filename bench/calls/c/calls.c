/* Prints the least microseconds that a run from host memory takes in C. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "octane.h"

enum { ROUNDS = 50, CALLS = 200 };

static void check(octane_status status) {
	if (status == OCTANE_OK) return;
	fprintf(stderr, "%s\n", octane_error());
	exit(1);
}

static double microseconds(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

int main(int argc, char **argv) {
	octane_engine engine;
	octane_context context;
	const octane_tensor *ports;
	size_t count;
	check(octane_load(argv[argc - 1], NULL, NULL, &engine));
	check(octane_context_create(engine, &context));
	check(octane_inputs(engine, &ports, &count));
	octane_tensor input = ports[0], output = {0};
	input.data = calloc(input.bytes, 1);
	double least = 1e300;
	for (int round = 0; round < ROUNDS; round++) {
		double start = microseconds();
		for (int i = 0; i < CALLS; i++) check(octane_run(context, &input, 1, &output, 1));
		double spent = microseconds() - start;
		if (spent < least) least = spent;
	}
	printf("%g\n", least / CALLS);
}
