/* Makes a C caller's usual mistakes with the digit classifier, whose path is the argument. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "octane.h"

static int failures;

static void expect(int line, octane_status got, octane_status want, const char *part) {
	if (got == want && strstr(octane_error(), part)) return;
	printf("line %d: got %d (%s), want %d (%s)\n", line, got, octane_error(), want, part);
	failures++;
}

#define FAILS(call, status, part) expect(__LINE__, call, OCTANE_##status, part)
#define WORKS(call) FAILS(call, OK, "")
#define HOLDS(condition) WORKS(!(condition))

static octane_status give_up(void *user, const octane_tensor **inputs, size_t *count) {
	(void)inputs, (void)count;
	*(pthread_t *)user = pthread_self();
	return OCTANE_FAILED;
}

static void *fail_elsewhere(void *unused) {
	octane_close(UINT64_MAX);
	return unused;
}

static void building(octane_model model) {
	octane_engine engine = 0;
	const char *misspelt[] = {"presicion=int8", NULL}, *bad[] = {"precision=int3", NULL};
	FAILS(octane_model_open("absent.onnx", NULL, &engine), NO_FILE, "absent.onnx");
	FAILS(octane_model_open(NULL, NULL, &engine), FAILED, "the path is NULL");
	FAILS(octane_model_parse("\xff\xff", 2, NULL, &engine), FAILED, "ONNX");
	FAILS(octane_deserialize("text", 4, NULL, NULL, &engine), FAILED, "engine");
	FAILS(octane_build(model, NULL, NULL, NULL), FAILED, "is NULL");
	FAILS(octane_build(model, misspelt, NULL, &engine), FAILED, "precision");
	FAILS(octane_build(model, bad, NULL, &engine), FAILED, "use fp32, fp16 or int8");

	pthread_t thread = 0;
	octane_callbacks callbacks = {&thread, give_up, NULL};
	FAILS(octane_build(model, NULL, &callbacks, &engine), CANCELLED, "next_batch");
	HOLDS(engine == 0 && pthread_equal(thread, pthread_self()));
	pthread_create(&thread, NULL, fail_elsewhere, NULL);
	pthread_join(thread, NULL);
	HOLDS(strstr(octane_error(), "next_batch"));
}

static void running(octane_context context) {
	static float images[2][256] = {{1}, {0, 1}}, scores[2][10];
	const octane_tensor in = {"image", images, sizeof images, OCTANE_FLOAT32, 4, {2, 1, 16, 16}};
	const octane_tensor out = {.data = scores, .bytes = sizeof scores};
	octane_tensor x, y;
#define RUN(change) (x = in, y = out, change, octane_run(context, &x, 1, &y, 1))
	FAILS(RUN(x.bytes /= 2), FAILED, "input \"image\": it has 1024 bytes");
	FAILS(RUN(y.bytes /= 2), FAILED, "output \"scores\": it has 40 bytes");
	FAILS(RUN(x.data = NULL), FAILED, "its data is NULL");
	FAILS(RUN(y.data = (char *)scores + 1), FAILED, "not aligned");
	FAILS(RUN(y.data = images), FAILED, "shares memory");
	FAILS(RUN(x.type = OCTANE_INT32), FAILED, "int32");
	FAILS(RUN(x.type = 99), FAILED, "not an octane_type");
	FAILS(RUN(x.rank = 99), FAILED, "rank");
	FAILS(RUN(x.shape[0] = -5), FAILED, "\"image\"");
	FAILS(RUN(x.shape[0] = INT64_MAX), FAILED, "\"image\"");
	FAILS(RUN(x.name = "data"), FAILED, "the inputs are [\"image\"]");
	FAILS(octane_run(context, &in, 1, NULL, 0), FAILED, "output \"scores\" is missing");
	FAILS(octane_run(context, NULL, 1, &y, 1), FAILED, "is NULL");

	WORKS(RUN((void)0));
	HOLDS(y.type == OCTANE_FLOAT32 && y.rank == 2 && y.shape[0] == 2 && y.shape[1] == 10 && scores[0][0] != scores[1][0]);
	WORKS(RUN(y.data = NULL));
	HOLDS(y.bytes == sizeof scores && memcmp(y.data, scores, sizeof scores) == 0);
	octane_free(y.data);
}

static void binding(octane_context context) {
	octane_stream stream;
	octane_buffer small, scores, view;
	WORKS(octane_stream_create(NULL, &stream));
	FAILS(octane_enqueue(context, stream), FAILED, "missing");
	FAILS(octane_alloc(NULL, OCTANE_FLOAT32, -1, &small), FAILED, "out of range");
	WORKS(octane_alloc(NULL, OCTANE_FLOAT32, 256, &small));
	WORKS(octane_alloc(NULL, OCTANE_FLOAT32, 20, &scores));
	FAILS(octane_view(small, 1024, OCTANE_UINT8, 1, &view), FAILED, "offset 1024");
	WORKS(octane_bind(context, "image", small));
	WORKS(octane_bind(context, "scores", scores));
	FAILS(octane_enqueue(context, stream), FAILED, "\"image\" has 1024 bytes, but this call needs 2048");
	WORKS(octane_close(small));
	FAILS(octane_bind(context, "image", small), BAD_HANDLE, "was closed");
	FAILS(octane_enqueue(context, scores), BAD_HANDLE, "a stream");
	WORKS(octane_close(scores));
	WORKS(octane_close(stream));
}

int main(int argc, char **argv) {
	octane_model model = 0;
	octane_engine engine = 0;
	octane_context context = 0;
	WORKS(octane_model_open(argv[argc - 1], NULL, &model));
	building(model);
	WORKS(octane_build(model, NULL, NULL, &engine));
	FAILS(octane_context_create(model, &context), BAD_HANDLE, "an engine");
	WORKS(octane_context_create(engine, &context));
	WORKS(octane_close(engine)); /* before its context, which keeps working */
	FAILS(octane_close(engine), BAD_HANDLE, "was closed");
	FAILS(octane_save(engine, "unused"), BAD_HANDLE, "was closed");
	running(context);
	binding(context);
	WORKS(octane_close(context));
	WORKS(octane_close(model));
	WORKS(octane_close(0));
	return failures != 0;
}
