/* Octane's C interface: build INT8, FP16 or FP32 engines from ONNX and Caffe models, and run them.
 *
 *     go build -buildmode=c-shared -o liboctane.so ./capi
 *
 * Errors    A function returns OCTANE_OK, or another status and leaves its results untouched;
 *           octane_error() then says why. A failure harms nothing: the next call works.
 * Handles   A handle is a number that is never reused. One that is closed, made up or of another
 *           kind gives OCTANE_BAD_HANDLE. Handles may be closed in any order.
 * Options   A list of "name=value" strings that ends with NULL, or just NULL. The names and values
 *           are those of `octane build`: {"precision=int8", "shape=data=8x3x224x224", NULL}.
 * Devices   "cpu", "cuda", "cuda:N", or "auto" or NULL for the first GPU, and the CPU without one.
 * Threads   Any thread may call any function. The library does not survive fork() without exec().
 */
#ifndef OCTANE_H
#define OCTANE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t octane_status;
enum {
	OCTANE_OK = 0,
	OCTANE_FAILED = 1, /* an argument, a file or the data is wrong, or the device failed */
	OCTANE_BAD_HANDLE = 2,
	OCTANE_NO_FILE = 3,
	OCTANE_OUT_OF_MEMORY = 4,
	OCTANE_CANCELLED = 5, /* by a callback */
	OCTANE_INTERNAL = 6   /* a bug in Octane */
};

typedef int32_t octane_type;
enum {
	OCTANE_FLOAT32 = 1, OCTANE_FLOAT16, OCTANE_BFLOAT16, OCTANE_FLOAT64,
	OCTANE_INT8, OCTANE_INT16, OCTANE_INT32, OCTANE_INT64,
	OCTANE_UINT8, OCTANE_UINT16, OCTANE_UINT32, OCTANE_UINT64, OCTANE_BOOL
};

typedef uint64_t octane_handle;
typedef octane_handle octane_model, octane_engine, octane_context;
typedef octane_handle octane_buffer, octane_pool, octane_stream, octane_event;

#define OCTANE_MAX_RANK 16
#define OCTANE_UNKNOWN (-1) /* a dimension that is open, or that depends on the data */

/* A dense row-major tensor, or the description of one. Start from zeros. */
typedef struct octane_tensor {
	const char *name; /* of an input or output; NULL stands for the one at this position in the list */
	void *data;
	size_t bytes; /* that there are at data; more than the shape needs is fine */
	octane_type type;
	int32_t rank;
	int64_t shape[OCTANE_MAX_RANK];
} octane_tensor;

/* Memory from the library, with a zero after its last byte. Give data to octane_free. */
typedef struct octane_bytes {
	char *data;
	size_t size;
} octane_bytes;

/* Calls from a build or a load, made on the thread that asked for it. Each may be NULL.
 * Any status but OCTANE_OK cancels the work. They must neither throw nor longjmp. */
typedef struct octane_callbacks {
	void *user;
	/* Gives a calibration batch in host memory, which must last until the next call.
	 * Leaving *count at zero ends the data. */
	octane_status (*next_batch)(void *user, const octane_tensor **inputs, size_t *count);
	/* Is called about 20 times a second. The total is zero where it is unknown. */
	octane_status (*progress)(void *user, const char *phase, int64_t done, int64_t total);
} octane_callbacks;

/* Why this thread's last failed call failed. The text lasts until its next one. */
const char *octane_error(void);

/* Closes a handle of any kind, first waiting for enqueued work that needs it. Zero is ignored. */
octane_status octane_close(octane_handle handle);

void octane_free(void *data);

/* Describes a model or an engine as JSON: inputs, outputs, precision, device, the build's report.
 * For zero, it gives the library's version and the devices. */
octane_status octane_describe(octane_handle handle, octane_bytes *json);

/* ---- Models and engines ---- */

/* Reads an ONNX file or a Caffe .prototxt file. Options: weights, mean-file, output. */
octane_status octane_model_open(const char *path, const char *const *options, octane_model *model);

/* Reads the contents of an ONNX file. Options: output. */
octane_status octane_model_parse(const void *data, size_t size, const char *const *options, octane_model *model);

/* Builds an engine. INT8 ranges come from next_batch or from the option calib. Alone, the option
 * calib-cache names a table to read; with data, one to write. The option table holds a table's text,
 * and data then only verifies. Others: precision, shape, max-batch, calib-method, percentile,
 * tolerance, layer-precision, range, signed, label, preprocess (a preset), and those of octane_load. */
octane_status octane_build(octane_model model, const char *const *options, const octane_callbacks *callbacks,
                           octane_engine *engine);

/* Reads an engine file. Options: device, threads, kernels, effort, timing-rounds, workspace (in bytes). */
octane_status octane_load(const char *path, const char *const *options, const octane_callbacks *callbacks,
                          octane_engine *engine);

/* Reads the contents of an engine file. */
octane_status octane_deserialize(const void *data, size_t size, const char *const *options,
                                 const octane_callbacks *callbacks, octane_engine *engine);

octane_status octane_save(octane_engine engine, const char *path);
octane_status octane_serialize(octane_engine engine, octane_bytes *contents);

/* The ranges of an engine that was just calibrated, in TensorRT's format. */
octane_status octane_calibration_table(octane_engine engine, octane_bytes *table);

/* List the inputs or outputs of a model or an engine, without data. The list lasts as long as the handle. */
octane_status octane_inputs(octane_handle handle, const octane_tensor **ports, size_t *count);
octane_status octane_outputs(octane_handle handle, const octane_tensor **ports, size_t *count);

/* ---- Running ---- */

/* A context holds one run's scratch memory, so its runs never overlap. Make one for each thread or stream. */
octane_status octane_context_create(octane_engine engine, octane_context *context);

/* Runs on host memory, and waits. It sets the context's shapes to those of the inputs, and each output's
 * type and shape. An output without data gets memory, for octane_free, and its size in bytes. */
octane_status octane_run(octane_context context, const octane_tensor *inputs, size_t input_count,
                         octane_tensor *outputs, size_t output_count);

/* Binds tensors in GPU memory that another library owns, sets the shapes as octane_run does, and enqueues a run. */
octane_status octane_run_async(octane_context context, octane_stream stream, const octane_tensor *inputs,
                               size_t input_count, octane_tensor *outputs, size_t output_count);

/* Sets the shapes of the inputs that are listed. It ignores their types and data. */
octane_status octane_set_shapes(octane_context context, const octane_tensor *inputs, size_t count);

/* Sets each output's type, shape and bytes for the context's shapes. A dimension that depends on
 * the data is OCTANE_UNKNOWN, and bytes zero, until a run was enqueued. */
octane_status octane_get_shapes(octane_context context, octane_tensor *outputs, size_t count);

/* Gives an input or an output its buffer, for the runs that are enqueued from now on. */
octane_status octane_bind(octane_context context, const char *name, octane_buffer buffer);

/* Checks the bound buffers against the shapes, and puts a run on the stream. What only the
 * data can show, such as an index out of range, is reported by octane_synchronize. */
octane_status octane_enqueue(octane_context context, octane_stream stream);

/* ---- Buffers, streams and events: on the CPU too ---- */

/* A buffer has room for count elements of one type. */
octane_status octane_alloc(const char *device, octane_type type, size_t count, octane_buffer *buffer);

/* Page-locked host memory, which octane_copy moves without waiting. Reach it with octane_address. */
octane_status octane_alloc_pinned(const char *device, octane_type type, size_t count, octane_buffer *buffer);

/* A pool keeps the memory of its closed buffers for later ones. */
octane_status octane_pool_create(const char *device, octane_pool *pool);
octane_status octane_pool_alloc(octane_pool pool, octane_type type, size_t count, octane_buffer *buffer);
octane_status octane_pool_trim(octane_pool pool);

/* GPU memory that another library owns. Each use asks the driver whether it is still there. */
octane_status octane_wrap_pointer(const char *device, uint64_t address, octane_type type, size_t count,
                                  octane_buffer *buffer);

/* Part of a buffer, from an offset in bytes on. Closing the view leaves the memory alone. */
octane_status octane_view(octane_buffer buffer, size_t offset, octane_type type, size_t count, octane_buffer *view);

/* Where a buffer starts, or a stream's CUstream, which is zero on the CPU. */
octane_status octane_address(octane_handle handle, uint64_t *address);

/* Work on different streams overlaps, except where one writes a buffer that the other uses. */
octane_status octane_stream_create(const char *device, octane_stream *stream);

/* Another library's CUstream or cudaStream_t; zero is the default stream. It must outlive the work put on it. */
octane_status octane_wrap_stream(const char *device, uint64_t cuda_stream, octane_stream *stream);

/* Enqueues a copy of all of one buffer to the start of another. Either may be pinned. */
octane_status octane_copy(octane_stream stream, octane_buffer to, octane_buffer from);

/* Copy between a tensor in host memory and the start of a buffer of its type, after the stream's earlier work, and wait. */
octane_status octane_upload(octane_stream stream, octane_buffer to, const octane_tensor *from);
octane_status octane_download(octane_stream stream, const octane_tensor *to, octane_buffer from);

/* Waits for a stream or an event, and returns the first failure that has not been reported yet. */
octane_status octane_synchronize(octane_handle handle);

/* An event happens when the stream's work so far is over. */
octane_status octane_record(octane_stream stream, octane_event *event);
octane_status octane_stream_wait(octane_stream stream, octane_event event);
octane_status octane_event_done(octane_event event, int32_t *done);
octane_status octane_elapsed(octane_event start, octane_event end, double *milliseconds);

#ifdef __cplusplus
}
#endif

#endif
